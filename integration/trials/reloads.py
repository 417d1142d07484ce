"""The swarm's trial, in which commits also come by a reload, and some configs are bad."""

import contextlib
import random

import yaml

from harness import churn, system
from saltext.gitsnap.errors import GitsnapError
from saltext.gitsnap.operations import reloading
from trials import swarm, swarm_site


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

    def __init__(self, root, trial, seed):
        self._trial, self._dice = trial, random.Random(seed)
        self._sites = [trial.site, *(swarm_site.Site(root, name) for name in ("second", "third"))]
        poisoned = swarm_site.Site(root, "poisoned")
        poisoned.commit(swarm_site.POISON)
        self._bad = _bad_configs(poisoned.config, poisoned.url)
        (trial.master.config_dir / "broken.conf").write_text("gitfs_base: [")

    def _reload(self, config):
        trial = self._trial
        (trial.master.config_dir / "master").write_text(
            yaml.safe_dump(trial.master.config | config)
        )
        try:
            return reloading.reload(trial.opts, test=False, who="trial")
        except GitsnapError as error:
            return {"errors": [str(error)], "retcode": 1}

    def step(self):
        trial, figures = self._trial, self._trial.figures
        if self._dice.random() < 1 / 3:
            answer = self._reload(self._bad[figures["bad reloads"] % len(self._bad)])
            assert answer["retcode"] == 1, answer
            figures["bad reloads"] += 1
        else:
            with trial.deploying:
                trial.site = self._dice.choice([s for s in self._sites if s is not trial.site])
                trial.site.commit(len(trial.updates))
                answer = self._reload(trial.site.config)
                assert (answer["retcode"], answer.get("reloaded")) == (0, True), answer
                trial.deployed()
        figures["reloads"] += 1
        if figures["reloads"] % 10 == 0:
            system.kill(trial.master.daemon())
            figures["kills of the daemon"] += 1


def run(root, minions, reloads, seed, seconds=3600):
    with swarm.started(root, minions, seed, {}) as trial, contextlib.ExitStack() as stack:
        stack.enter_context(churn.every(1, trial.deploy))
        stack.enter_context(churn.every(1, _Reloader(root, trial, seed).step))
        swarm.play(trial, "reloads", reloads, seed, seconds)
    return {**trial.figures, "versions": len(trial.updates) - 1}
