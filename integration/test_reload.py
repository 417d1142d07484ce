"""gitsnap.reload on a running master. internal/reload has the rules."""

import json
import subprocess

import pytest

from harness import system
from harness.bus import Bus
from harness.daemons import Minion

TOP = "base:\n  '*': [data]\n"


def files(version):
    return {"f": version, "top.sls": TOP, "data.sls": f"version: {version}"}


def serving(url):
    return {"gitfs_remotes": [url], "ext_pillar": [{"gitsnap": [f"master {url}"]}]}


def gitsnap(master, *args):
    return master.cli("gitsnap", *args)


@pytest.mark.internals
def test_a_reload_reaches_minions_and_outlasts_every_process_but_the_master(
    root, make_repo, make_master, closing, https
):
    old, new = make_repo(files("old")), make_repo(files("new"))
    env = {"SSL_CERT_FILE": https.ca_file}
    master = make_master(env, fileserver_backend=["gitsnap"], **serving(old.url))
    master.start()
    minion = closing(Minion(root / "minion", master))
    minion.start()
    login = {"user": https.user, "password": https.password}
    logins = {prefix + name: login[name] for prefix in ("gitfs_", "git_pillar_") for name in login}

    def served():
        return minion.call("cp.get_file_str", "salt://f"), minion.call("pillar.items")["version"]

    assert master.run("gitsnap.reload").data.keys() == {"fileserver", "pillar", "retcode"}
    master.write_config(master.config_dir, **serving(https.url(new)), **logins, timeout=7)
    done = master.run("gitsnap.reload")

    assert (done.code, done.data["reloaded"], done.data["needs_restart"]) == (0, True, ["timeout"])
    assert served() == ("new", "new")

    master.write_config(master.config_dir, **serving("/mistyped"))
    workers = [p for p in master.process.children(recursive=True) if "MWorker-" in str(p.cmdline())]
    assert workers
    system.kill(master.daemon(), *master.relays(), *workers)
    assert served() == ("new", "new")
    assert list(master.root.glob("pki/gitsnap/pins/*/reload.json"))
    search = ["grep", "-rlF", "--", https.password, master.root]
    assert subprocess.run(search, capture_output=True, check=False).stdout == b""


@pytest.mark.once
def test_the_command_and_a_runner_inside_the_master_read_the_file_afresh(
    make_repo, make_master, closing
):
    old, new = make_repo(files("old")), make_repo(files("new") | {"_runners/fresh.py": "A = 1"})
    reactor = [{"test/reload": ["salt://reload.sls"]}]
    old.push({"reload.sls": "reload:\n  runner.gitsnap.reload: []"})
    master = make_master(fileserver_backend=["gitsnap"], reactor=reactor, **serving(old.url))
    assert "no running master" in gitsnap(master, "reload").stdout
    master.start()
    bus = closing(Bus(master))
    master.write_config(master.config_dir, **serving(new.url), gitsnap_auto_sync=True)
    (master.config_dir / "master.d").mkdir()
    broken = master.config_dir / "master.d" / "git.conf"

    broken.write_text("gitfs_base: [")
    assert "Salt cannot load" in master.run("gitsnap.reload").data["errors"][0]
    assert "Salt cannot load" in gitsnap(master, "reload").stdout
    broken.write_text("gitfs_base: mian")
    refused = gitsnap(master, "reload")
    assert refused.code == 1
    assert 'no branch or tag "mian"' in refused.stdout
    assert "The master goes on with the config that it had." in refused.stdout
    broken.unlink()
    tested = json.loads(gitsnap(master, "reload", "--test", "--json").stdout)
    assert (tested["test"], tested["fileserver"][new.url]["result"]) == (True, "added")
    assert "needs_restart" not in tested
    assert "Run salt-run gitsnap.reload to put" in gitsnap(master, "status").stdout

    (event,) = bus.trigger("test/reload", lambda: bus.seen("salt/gitsnap/reload"))

    assert event["options"] == ["ext_pillar", "gitfs_remotes", "gitsnap_auto_sync"]
    status = json.loads(gitsnap(master, "status", "--json").stdout)
    assert (list(status["fileserver"]), status.get("warnings")) == ([new.url], None)
    bus.wait_for("salt/gitsnap/synced", modules=["runners.fresh"])
