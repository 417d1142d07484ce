"""One whole compile of 20 small Jinja SLS files, in one remote or spread over five."""

from benchmark.results import BEST_STOCK, OURS, Row, Target
from drills.source import Source

TABLE = "Pillar compile, ms"
FILES = 20
SLS = """
{% set ports = [80, 443] %}
NAME:
  branch: BRANCH
  os: {{ salt['grains.get']('os') }}
  id: {{ grains['id'] }}
  ports:
{% for port in ports %}
    - {{ port }}
{% endfor %}
"""


def files_of(numbers, branch="base"):
    names = [f"app{n}" for n in numbers]
    files = {f"{name}.sls": SLS.replace("NAME", name).replace("BRANCH", branch) for name in names}
    return {"top.sls": f"{branch}:\n  '*': [{', '.join(names)}]\n", **files}


def expected(branch="base"):
    app = {"branch": branch, "os": "Debian", "id": "minion", "ports": [80, 443]}
    return {f"app{n}": app for n in range(FILES)}


def config(name, entries):
    hours = {"git_pillar_update_interval": 86400}
    if name == OURS:
        return {"ext_pillar": [{"gitsnap": entries}], **hours}
    return {"ext_pillar": [{"git": entries}], "git_pillar_provider": name.lower(), **hours}


def run(bench):
    for count in (1, 5):
        with bench.directory() as root:
            yield measure(bench, root, count)


def measure(bench, root, count):
    repos = [Source(root / f"pillar{n}.git") for n in range(count)]
    for n, repo in enumerate(repos):
        repo.push(files_of(range(n, FILES, count)))
    whole = Source(root / "whole.git")
    whole.push(files_of(range(FILES)))
    entries = [f"master {repo.url}" for repo in repos]
    configs = {
        OURS: config(OURS, entries),
        "pillar_roots": {"pillar_roots": {"base": [whole.check_out()]}},
        # gitcli gives an empty pillar.
        **{name: config(name, entries) for name in bench.stock if name != "gitcli"},
    }
    with bench.peers(configs) as peers:
        for peer in peers.values():
            peer.call("update_pillar")
            peer.time("pillar", expected())
        samples = bench.turns(peers, lambda name: peers[name].time("pillar", expected()), 21, 10)
    if count == 1:
        return Row(TABLE, "1 remote", samples, [Target(BEST_STOCK, 0.75), Target("pillar_roots")])
    return Row(TABLE, "5 remotes", samples, [Target(BEST_STOCK, 0.4), Target("pillar_roots", 1.4)])
