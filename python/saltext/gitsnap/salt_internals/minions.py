"""What the master knows of its minions. Pinned by test_trials.py."""

import contextlib
import os
from typing import Any

import salt.cache
import salt.utils.minions

TARGET_TYPES = (
    "compound",
    "glob",
    "grain",
    "grain_pcre",
    "ipcidr",
    "list",
    "nodegroup",
    "pcre",
    "pillar",
    "pillar_pcre",
)


def accepted(opts: Any) -> list[str]:
    """Salt 3008 resolves the path of each key file, which takes a second for 10,000."""
    if opts.get("keys.cache_driver", "localfs_key") != "localfs_key":
        return sorted(map(str, salt.utils.minions.CkMinions(opts)._pki_minions()))
    pki_dir = opts["cluster_pki_dir" if opts.get("cluster_id") else "pki_dir"]
    try:
        with os.scandir(os.path.join(pki_dir, "minions")) as keys:
            return sorted(key.name for key in keys if key.is_file() and key.name[0] != ".")
    except FileNotFoundError:  # the master has never run
        return []


def matching(opts: Any, tgt: Any, tgt_type: str) -> list[str]:
    """Salt would add the minions whose data it lacks, and its resources and salt-ssh's hosts."""
    found = salt.utils.minions.CkMinions(opts).check_minions(tgt, tgt_type, greedy=False)["minions"]
    return sorted(set(map(str, found)) & set(accepted(opts)))


def flush_pillar(opts: Any, minions: list[str]) -> None:
    """Remove what pillar_cache has of some minions, in each pillarenv."""
    if not opts.get("pillar_cache"):
        return
    if "pillar.cache_driver" not in opts:  # before Salt 3008
        for minion in minions:
            with contextlib.suppress(FileNotFoundError):
                os.remove(os.path.join(opts["cachedir"], "pillar_cache", minion))
        return
    cache, wanted = salt.cache.factory(opts, driver=opts["pillar.cache_driver"]), set(minions)
    for key in list(cache.list("pillar")):
        if key in wanted or key.rpartition(":")[0] in wanted:
            cache.flush("pillar", key)
