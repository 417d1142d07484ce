"""A master and a minion, and states that show which commit each part of a run came from."""

import contextlib
import shutil
import threading

from harness import churn, system
from harness.bus import Bus
from harness.daemons import Master, Minion
from harness.repo import Repo

FILES = 20
HOLD_TIMEOUT = 12

# The top file names an SLS that no other commit has.
TOP = "base:\n  '*': [only_in_VERSION]\n"
SLS = """
include: [files]
TARGET/parts:
  file.managed:
    - source: salt://parts.j2
    - template: jinja
    - makedirs: True
    - context:
        state: VERSION
        module: {{ salt['stamp.version']() }}
"""
PARTS = """{% from 'macro.j2' import imported %}
template VERSION
sls {{ state }}
module {{ module }}
import {{ imported }}
pillar {{ pillar['version'] }}
pillar-again {{ salt['pillar.items']()['version'] }}
"""
MANAGED = f"""
{{% for n in range({FILES}) %}}
TARGET/file{{{{ n }}}}:
  file.managed: [source: 'salt://files/{{{{ n }}}}', makedirs: True]
{{% endfor %}}
"""
# It stops between two files for as long as a test likes, and makes a nested call after that.
GATED = """
TARGET/before:
  file.managed: [source: 'salt://files/0', makedirs: True]
gate:
  cmd.run: [name: 'touch TARGET/reached; until [ -e TARGET/go ]; do sleep 0.1; done']
saltutil.sync_modules:
  module.run: []
TARGET/after:
  file.managed: [source: 'salt://files/1']
"""
# Each part of it tells its version. Its caller chooses what comes between the two stages.
ORCHESTRATION = """{% from 'macro.j2' import imported %}
TARGET/own:
  file.managed:
    - makedirs: True
    - contents: "orch VERSION\\norch-import {{ imported }}\\norch-pillar {{ pillar['version'] }}"
first:
  salt.state: [tgt: minion, sls: stage, failhard: True]
{% for name, state in pillar.get('between', {}) | dictsort %}
{{ name }}: {{ state | json }}
{% endfor %}
cp.get_file:
  salt.function: [tgt: minion, arg: ['salt://function', TARGET/function]]
second:
  salt.state: [tgt: minion, highstate: True]
"""
STAGE = """
TARGET/stage:
  file.managed: [contents: "stage VERSION\\nstage-pillar {{ pillar['version'] }}"]
"""


class Live:
    """States, modules and pillar are in one repository, so that their versions compare."""

    def __init__(self, root, stack, **changes):
        self.root = root
        self.target = root / "target"
        self.repo = Repo(root / "site.git")
        self.formula = Repo(root / "formula.git")
        self.formula.push({"init.sls": ""})
        #: The newest version for which an update has returned.
        self.version = 0
        self._deploying = threading.Lock()
        self.commit(0)
        config = {
            "fileserver_backend": ["gitsnap"],
            "gitfs_remotes": [
                {self.repo.url: [{"name": "site"}, {"root": "states"}, {"sync_modules": True}]},
                {self.formula.url: [{"name": "formula"}, {"mountpoint": "salt://formula"}]},
            ],
            "ext_pillar": [{"gitsnap": [{self.repo.url: [{"name": "data"}, {"root": "pillar"}]}]}],
            "gitfs_update_interval": 3600,
            "git_pillar_update_interval": 3600,
            "gitsnap_hold_timeout": HOLD_TIMEOUT,
            **changes,
        }
        self._names = ["site" if "gitsnap" in config["fileserver_backend"] else "data"]
        self.master = stack.enter_context(contextlib.closing(Master(root / "master", config)))
        self.minion = stack.enter_context(contextlib.closing(Minion(root / "minion", self.master)))
        self.master.start()
        self.minion.start()
        self.bus = stack.enter_context(contextlib.closing(Bus(self.master)))

    def commit(self, version, branch="master"):
        files = {
            "states/top.sls": TOP,
            f"states/only_in_{version}.sls": SLS,
            "states/parts.j2": PARTS,
            "states/macro.j2": "{% set imported = VERSION %}",
            "states/files.sls": MANAGED,
            "states/gated.sls": GATED,
            "states/orch.sls": ORCHESTRATION,
            "states/stage.sls": STAGE,
            "states/function": "function VERSION",
            "states/version": "VERSION",
            **{f"states/files/{n}": f"file{n} VERSION\n" for n in range(FILES)},
            "_modules/stamp.py": "def version():\n    return VERSION\n",
            "pillar/top.sls": "base:\n  '*': [data]\n",
            "pillar/data.sls": "version: VERSION\n",
        }
        self.repo.replace(
            {
                name: text.replace("VERSION", str(version)).replace("TARGET", str(self.target))
                for name, text in files.items()
            },
            branch,
        )

    def deploy(self):
        with self._deploying:
            self.commit(self.version + 1)
            self.bus.gitsnap("update", fileserver=True, pillar=True, names=self._names)
            self.version += 1
            return self.version

    def pushes(self):
        return churn.every(0.2, self.deploy)

    def take_delivered(self):
        """Return the version of each part that the last run wrote, and clear them away."""
        lines = [line for path in self.target.iterdir() for line in path.read_text().splitlines()]
        shutil.rmtree(self.target)
        return {part: int(version) for part, version in map(str.split, filter(None, lines))}

    def served_file(self):
        return int(self.bus.call("cp.get_file_str", "salt://version"))

    def served_pillar(self):
        return self.bus.call("pillar.items")["version"]

    def holds(self):
        return self.bus.gitsnap("status").get("runs", {})

    def reach_gate(self):
        system.wait_for((self.target / "reached").exists, "the run to reach its gate")

    def open_gate(self):
        self.target.mkdir(exist_ok=True)
        (self.target / "go").touch()
