import os
import subprocess
import sys
from pathlib import Path

import salt.version

from harness import stock

# The rules are Go's, and the same for every Salt. Older ones get fewer setups, to keep CI short.
COUNT = 50 if salt.version.__version_info__[0] >= 3008 else 12


def test_generated_setups_are_served_as_stock_serves_them():
    script = Path(__file__).with_name("differential.py")

    done = subprocess.run(
        [sys.executable, script, f"--count={COUNT}", "--jobs=1"],
        env=os.environ | stock.ENV,
        capture_output=True,
        text=True,
        check=False,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{COUNT} setups, 0 differ" in done.stdout
