"""Continuous pushes, and pillar that shows whether it came from one commit of the right branch."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor


@contextlib.contextmanager
def every(interval, action):
    """Repeat an action in the background, and raise here if it fails."""
    stopped = threading.Event()

    def loop():
        due = time.monotonic()
        while not stopped.wait(max(0, due - time.monotonic())):
            due = time.monotonic() + interval
            action()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(loop)
        try:
            yield
        finally:
            stopped.set()
        running.result()


PARTS = ("direct", "imported", "included", "last")


def stamped_pillar(key, branch, version, root=""):
    """Each way in which a pillar reads a file gives the branch and the version under key."""
    stamp = f"{branch} {version}"
    files = {
        "top.sls": f"'{{{{ saltenv }}}}':\n  '*': [{key}, {key}_last]\n",
        f"{key}.sls": f"{{% import_yaml '{key}.yaml' as value %}}\ninclude: [{key}_more]\n"
        f"{key}: {{direct: {stamp}, imported: {{{{ value }}}} }}\n",
        f"{key}.yaml": stamp,
        f"{key}_more.sls": f"{key}: {{included: {stamp}}}\n",
        f"{key}_last.sls": f"{key}: {{last: {stamp}}}\n",
    }
    return {root + name: content for name, content in files.items()}


def judge(pillar, keys, branch):
    """Return right, wrong (another branch), mixed (two commits), empty (any part) or error."""
    stamps = [pillar.get(key, {}).get(part) for key in keys for part in PARTS]
    found = {stamp for stamp in stamps if stamp}
    if "_errors" in pillar:
        return "error"
    if any(stamp.split()[0] != branch for stamp in found):
        return "wrong"
    if len(found) > 1:
        return "mixed"
    return "right" if all(stamps) else "empty"
