"""The Salt of this environment, laid out as in Salt's own packages, on a Python of one's choice."""

import importlib.metadata
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from harness import system

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
_VERSIONS = [v for v in ("3.10", "3.12", "3.11") if v != sysconfig.get_python_version()]
#: What Salt cannot start without, and is compiled for one version of Python.
_COMPILED = ("cffi", "pyzmq", "xxhash")
_SCRIPT = """#!/bin/sh
'''exec' "$(dirname "$(readlink -f "$0")")/bin/python3" "$(readlink -f "$0")" "$@"
'''
import pathlib, sys, salt.scripts
sys.RELENV = pathlib.Path(__file__).parent
salt.scripts.{}()
"""


def lay_out(directory, python=sys.executable):
    """Replace whatever is there but salt-pip's directories, as an upgrade of the package does."""
    for name in ("bin", "lib"):
        shutil.rmtree(directory / name, ignore_errors=True)
    subprocess.run([python, "-m", "venv", "--without-pip", directory], check=True)
    (packages,) = directory.glob("lib/python*/site-packages")
    version = packages.parent.name.removeprefix("python")
    extras = directory / f"extras-{version}"
    extras.mkdir(exist_ok=True)
    # Sharing the rest saves the minute that installing Salt takes.
    paths = [extras, *([] if python == sys.executable else [_compiled_for(version)])]
    paths.append(sysconfig.get_path("purelib"))
    (packages / "onedir.pth").write_text("".join(f"{path}\n" for path in paths))
    system.copy_gc_settings(packages)
    for program in ("salt-call", "salt-pip", "salt-run"):
        (directory / program).write_text(_SCRIPT.format(program.replace("-", "_")))
        (directory / program).chmod(0o755)


def _compiled_for(version):
    directory = Path(sys.prefix, f"compiled-for-{version}")
    if not directory.exists():
        wanted = [f"{name}=={importlib.metadata.version(name)}" for name in _COMPILED]
        flags = ["--no-deps", "--no-compile", "--only-binary=:all:", f"--python-version={version}"]
        subprocess.run([*PIP, "install", "-q", *flags, "--target", directory, *wanted], check=True)
    return directory


def other_python():
    """Return a Python of another minor version. If there is none, get one from conda-forge."""
    fetched = Path(sys.prefix, "other-python")
    places = [fetched / "bin"]
    if shutil.which("pyenv"):
        pyenv = subprocess.check_output(["pyenv", "root"], text=True).strip()
        places += Path(pyenv).glob("versions/*/bin")
    for name in (f"python{version}" for version in _VERSIONS):
        for python in [shutil.which(name), *(shutil.which(name, path=place) for place in places)]:
            # pyenv puts each version's name on PATH, and only the chosen ones run.
            if python and not subprocess.call([python, "-V"], stderr=subprocess.DEVNULL):
                return python
    assert shutil.which("micromamba"), (
        f"Put Python {' or '.join(_VERSIONS)}, or micromamba, on PATH"
    )
    create = ["create", "-q", "-y", "-p", fetched, "--override-channels", "-c", "conda-forge"]
    subprocess.run(["micromamba", *create, f"python={_VERSIONS[0]}"], check=True)
    return fetched / "bin" / "python3"
