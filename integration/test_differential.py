import os
import subprocess
import sys
from pathlib import Path

import salt.version

from harness import stock

# The releases share the seeds 0 to 49.
FIRST, COUNT = {3006: (0, 22), 3007: (22, 18), 3008: (40, 10)}[salt.version.__version_info__[0]]


def test_generated_setups_are_served_as_stock_serves_them():
    script = Path(__file__).with_name("differential.py")

    done = subprocess.run(
        [sys.executable, script, f"--first={FIRST}", f"--count={COUNT}", "--jobs=1"],
        env=os.environ | stock.ENV,
        capture_output=True,
        text=True,
        check=False,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{COUNT} setups, 0 differ" in done.stdout
