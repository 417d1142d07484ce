"""A throw-away master and minion on loopback that deploy from a sample repository."""

import contextlib
import signal
import sys
import tempfile
import textwrap
from pathlib import Path

import yaml

from harness.daemons import Master, Minion, succeeded
from harness.repo import Repo

SAMPLE = {
    "states/top.sls": "base:\n  '*': [motd]\n",
    "states/motd.sls": (
        "{{ pillar['motd_path'] }}:\n"
        "  file.managed:\n"
        "    - source: salt://motd.jinja\n"
        "    - template: jinja\n"
    ),
    "states/motd.jinja": "{{ pillar['greeting'] }} from {{ grains['id'] }}.\n",
    "pillar/top.sls": "base:\n  '*': [site, greeting]\n",
    "pillar/greeting.sls": "greeting: Hello\n",
}
CHANGE = {
    "states/motd.jinja": "{{ pillar['greeting'] }} from {{ grains['id'] }}, one commit later.\n",
    "pillar/greeting.sls": "greeting: Good morning\n",
}


def show(title, text=""):
    print(f"\n==> {title}", flush=True)
    if text:
        print(textwrap.indent(text.rstrip(), "    "), flush=True)


def salt_run(master, function, *args):
    result = master.cli("salt-run", "--out=yaml", function, *args)
    show(" ".join(["salt-run", function, *args]), result.stdout)
    if result.code:
        sys.exit(result.stderr or f"{function} failed")


def apply_states(minion, motd, expected):
    run = minion.call("state.apply")
    if not succeeded(run) or motd.read_text() != expected:
        sys.exit(f"The state run went wrong:\n{yaml.safe_dump(run)}")
    show(f"salt web1 state.apply; cat {motd}", motd.read_text())


def demo(root, stack):
    motd = root / "motd"
    repo = Repo(root / "site.git")
    commit = repo.push({**SAMPLE, "pillar/site.sls": f"motd_path: {motd}\n"})
    show(f"A sample repository, at commit {commit[:7]}", repo.git("ls-files"))

    config = {
        "fileserver_backend": ["gitsnap"],
        "gitfs_remotes": [{repo.url: [{"root": "states"}]}],
        "ext_pillar": [{"gitsnap": [{f"master {repo.url}": [{"root": "pillar"}]}]}],
    }
    show("Starting a minion, and a master with", yaml.safe_dump(config, sort_keys=False))
    master = stack.enter_context(contextlib.closing(Master(root / "master", config)))
    minion = stack.enter_context(contextlib.closing(Minion(root / "minion", master, "web1")))
    master.start()
    minion.start()
    apply_states(minion, motd, "Hello from web1.\n")

    show(f"Pushed commit {repo.push(CHANGE)[:7]}, which changes the template and the pillar")
    salt_run(master, "gitsnap.update")
    apply_states(minion, motd, "Good morning from web1, one commit later.\n")
    salt_run(master, "gitsnap.status")
    salt_run(master, "gitsnap.explain", "motd.jinja")


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # Not TMPDIR, which may be too long for Salt's sockets.
    with (
        tempfile.TemporaryDirectory(prefix="gitsnap-demo-", dir="/tmp") as root,
        contextlib.ExitStack() as stack,
    ):
        demo(Path(root).resolve(), stack)
    show("Stopped both and removed their files")


if __name__ == "__main__":
    main()
