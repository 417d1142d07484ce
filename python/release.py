"""Build the sdist, and from it a Linux wheel for each architecture.

docs/internals/releasing.md has more.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
ARCHITECTURES = ["amd64", "arm64"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outdir", type=Path, default=CHECKOUT / "dist")
    parser.add_argument("--arch", action="append", help=f"a GOARCH, in place of {ARCHITECTURES}")
    args = parser.parse_args()

    # Nothing reaches outdir unless all of it was built.
    with tempfile.TemporaryDirectory() as scratch:
        built, unpacked = Path(scratch, "built"), Path(scratch, "unpacked")
        _build("--sdist", CHECKOUT, built)
        (sdist,) = built.iterdir()
        unpacked.mkdir()
        subprocess.run(["tar", "-xzf", sdist, "-C", unpacked, "--strip-components=1"], check=True)
        for arch in args.arch or ARCHITECTURES:
            # The oldest processors of each kind, whatever this machine's Go is set to.
            _build(
                "--wheel", unpacked, built, GOOS="linux", GOARCH=arch, GOAMD64="v1", GOARM64="v8.0"
            )
        files = sorted(built.iterdir())
        sums = "".join(f"{hashlib.sha256(f.read_bytes()).hexdigest()}  {f.name}\n" for f in files)
        (built / "SHA256SUMS").write_text(sums, encoding="utf-8")
        args.outdir.mkdir(parents=True, exist_ok=True)
        for file in built.iterdir():
            shutil.copy(file, args.outdir)
    print(f"\nIn {args.outdir}:\n{sums}", end="")


def _build(kind: str, source: Path, outdir: Path, **env: str) -> None:
    command = [sys.executable, "-m", "build", kind, "--outdir", str(outdir), str(source)]
    if subprocess.run(command, env=os.environ | env, check=False).returncode:
        raise SystemExit("The release failed with the message above, and wrote no file.")


if __name__ == "__main__":
    main()
