import os
import subprocess
import sys
from pathlib import Path

from harness import stock


def test_generated_setups_are_served_as_stock_serves_them():
    script = Path(__file__).with_name("differential.py")

    done = subprocess.run(
        [sys.executable, script, "--count=50", "--jobs=1"],
        env=os.environ | stock.ENV,
        capture_output=True,
        text=True,
        check=False,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert "50 setups, 0 differ" in done.stdout
