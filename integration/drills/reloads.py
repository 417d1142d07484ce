"""The swarm's drill, in which commits also come by a reload, and some configs are bad."""

import contextlib
import random

import yaml

from drills import swarm, swarm_site
from harness import churn, system
from saltext.gitsnap.errors import GitsnapError
from saltext.gitsnap.operations import reloading


def _bad_configs(poisoned, url):
    """Each has a half that would work, and that no minion may ever see."""
    files, pillar = poisoned["gitfs_remotes"], poisoned["ext_pillar"]
    changes = [
        {"gitfs_remotes": [*files, url + "-mistyped"]},
        {"gitfs_remotes": [{url: [{"rot": "states"}]}]},
        {"gitfs_remotes": [{url: [{"root": "staets"}]}]},
        {"gitfs_base": "mian"},
        {"ext_pillar": [{"gitsnap": [f"mian {url}"]}]},
        {"ext_pillar": [*pillar, *pillar]},
        {"gitsnap_validate": "/bin/false"},
        {"include": "broken.conf"},
    ]
    return [poisoned | change for change in changes]


class _Reloader:
    """A good reload moves to another repository, which alone has the next version."""

    def __init__(self, root, drill, seed):
        self._drill, self._dice = drill, random.Random(seed)
        self._sites = [drill.site, *(swarm_site.Site(root, name) for name in ("second", "third"))]
        poisoned = swarm_site.Site(root, "poisoned")
        poisoned.commit(swarm_site.POISON)
        self._bad = _bad_configs(poisoned.config, poisoned.url)
        (drill.master.config_dir / "broken.conf").write_text("gitfs_base: [")

    def _reload(self, config):
        drill = self._drill
        (drill.master.config_dir / "master").write_text(
            yaml.safe_dump(drill.master.config | config)
        )
        try:
            return reloading.reload(drill.opts, test=False, who="drill")
        except GitsnapError as error:
            return {"errors": [str(error)], "retcode": 1}

    def step(self):
        drill, figures = self._drill, self._drill.figures
        if self._dice.random() < 1 / 3:
            answer = self._reload(self._bad[figures["bad reloads"] % len(self._bad)])
            assert answer["retcode"] == 1, answer
            figures["bad reloads"] += 1
        else:
            with drill.deploying:
                drill.site = self._dice.choice([s for s in self._sites if s is not drill.site])
                drill.site.commit(len(drill.updates))
                answer = self._reload(drill.site.config)
                assert (answer["retcode"], answer.get("reloaded")) == (0, True), answer
                drill.deployed()
        figures["reloads"] += 1
        if figures["reloads"] % 10 == 0:
            system.kill(drill.master.daemon())
            figures["kills of the daemon"] += 1


def run(root, minions, reloads, seed, seconds=3600):
    with swarm.started(root, minions, seed, {}) as drill, contextlib.ExitStack() as stack:
        stack.enter_context(churn.every(1, drill.deploy))
        stack.enter_context(churn.every(1, _Reloader(root, drill, seed).step))
        swarm.play(drill, "reloads", reloads, seed, seconds)
    return {**drill.figures, "versions": len(drill.updates) - 1}
