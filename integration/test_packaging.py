"""Each way to install gives a working backend. This needs a Salt without gitsnap."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest

from harness.repo import GIT_ENV

CHECKOUT = Path(__file__).parent.parent
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]


def without_go():
    directories = os.environ["PATH"].split(os.pathsep)
    return os.pathsep.join(d for d in directories if not shutil.which("go", path=d))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the checkout as it is now, committed or not."""
    path = tmp_path_factory.mktemp("source") / "gitsnap"
    shutil.copytree(CHECKOUT, path, ignore=shutil.ignore_patterns(".git", ".tox", ".venv", "dist"))
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "source"]):
        subprocess.run(["git", *command], cwd=path, env=GIT_ENV, check=True)
    return path


@pytest.fixture(scope="module")
def dist(source, tmp_path_factory):
    """A release for this machine alone, since compiling for another takes a minute or more."""
    path = tmp_path_factory.mktemp("dist")
    for stray in ["notes.txt", "internal/core", "docs/.swp", "python/saltext/gitsnap/a.orig"]:
        (source / stray).write_text("left in the working tree")
    arch = subprocess.check_output(["go", "env", "GOARCH"], text=True).strip()
    release = [source / "python" / "release.py", "--outdir", path, "--arch", arch]
    subprocess.run([sys.executable, *release], check=True)
    return path


@pytest.fixture(scope="module")
def wheel(dist):
    """Built from the sdist, which must therefore be complete."""
    (path,) = dist.glob("*.whl")
    return path


@pytest.fixture
def serves_from(make_repo, make_master):
    """Checks that Salt serves files and pillar with an install directory on its path."""

    def check(site_packages, *, on_path=True):
        repo = make_repo({"top.sls": "base:\n  '*': [data]\n", "data.sls": "from: git\n"})
        master = make_master(
            env={"PYTHONPATH": site_packages if on_path else "", "PATH": without_go()},
            utils_dirs=[] if on_path else [str(site_packages)],
            fileserver_backend=["gitsnap"],
            gitfs_remotes=[repo.url],
            ext_pillar=[{"gitsnap": [repo.url]}],
        )
        assert master.run("fileserver.file_list").data == ["data.sls", "top.sls"]
        assert "from" in master.run("pillar.show_pillar", "web1").data
        assert Path(master.daemon().exe()).is_relative_to(site_packages)
        return master

    return check


@pytest.mark.parametrize("requirement", [".", "git+file://{source}"])
def test_install_from_source(root, source, serves_from, requirement):
    venv = root / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = ["--python", venv / "bin" / "python", "install", requirement.format(source=source)]

    subprocess.run([*PIP, *install], cwd=source, check=True)

    serves_from(sysconfig.get_path("platlib", vars={"platbase": venv}))


def test_install_a_wheel_as_salt_pip_does_and_without_go(root, wheel, serves_from):
    extras = root / "extras-3.10"

    subprocess.run(
        [*PIP, "install", "--target", extras, wheel],
        env={**os.environ, "PATH": without_go()},
        check=True,
    )

    assert sorted(path.name.split("-")[0] for path in extras.iterdir()) == [
        "bin",
        "saltext",
        "saltext_gitsnap",
    ]
    version = subprocess.check_output(
        [extras / "bin/gitsnap", "version"], env={**os.environ, "PYTHONPATH": extras}
    )
    assert version.startswith(b"gitsnap 0.")
    assert "salt-pip's directory" in serves_from(extras).run("gitsnap.doctor").stdout


def test_an_install_that_no_python_version_owns(root, wheel, serves_from):
    """Salt finds it by its config alone, as docs/installation.md says."""
    subprocess.run([*PIP, "install", "--target", root / "master" / "opt", wheel], check=True)

    master = serves_from(root / "master" / "opt", on_path=False)

    # The command, linked as docs/cli.md says, and a salt-run laid out as in Salt's packages.
    for directory in ["bin", "onedir/bin"]:
        (root / directory).mkdir(parents=True)
    for name, line in {"salt-run": "", "bin/python3": f'exec {sys.executable} "$@"'}.items():
        (root / "onedir" / name).write_text(f"#!/bin/sh\n{line}\n")
        (root / "onedir" / name).chmod(0o755)
    (root / "bin/salt-run").symlink_to(root / "onedir/salt-run")
    (root / "bin/gitsnap").symlink_to(root / "master/opt/saltext/gitsnap/bin/gitsnap")
    env = {"PATH": f"{root}/bin:/usr/bin:/bin", "SALT_CONFIG_DIR": master.config_dir}
    status = json.loads(subprocess.check_output(["gitsnap", "status", "--json"], env=env))
    assert [remote["state"] for remote in status["fileserver"].values()] == ["ok"]


def test_a_release_holds_nothing_stray_and_has_its_checksums(dist, wheel):
    (sdist,) = dist.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        names = [Path(name) for name in archive.getnames()]

    assert {name.suffix or name.name for name in names} == {
        *(".go", ".mod", ".sum", ".py", ".toml", ".md", ".svg", ".yml"),
        *("LICENSE", "PKG-INFO", ".gitignore"),
    }
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if name.endswith(".orig")]
    checked = subprocess.check_output(["sha256sum", "--check", "SHA256SUMS"], cwd=dist, text=True)
    assert sorted(checked.splitlines()) == sorted([f"{sdist.name}: OK", f"{wheel.name}: OK"])


def test_the_wheel_has_the_licence_of_each_module_in_its_binary(root, wheel):
    with zipfile.ZipFile(wheel) as archive:
        binary = archive.extract("saltext/gitsnap/bin/gitsnap", root)
        notices = archive.read("saltext/gitsnap/bin/THIRD_PARTY_NOTICES.txt").decode()
    built = subprocess.check_output(["go", "version", "-m", binary], text=True)
    linked = ["@".join(line.split()[1:3]) for line in built.splitlines() if "\tdep\t" in line]

    texts = dict(part.split("\n", 1) for part in notices.split("\n" + "=" * 80 + "\n")[1:])
    standard, *modules = texts
    assert sorted(modules) == sorted(linked)
    assert "The Go Authors" in texts[standard]
    assert all(len(text) > 500 for text in texts.values())


def test_the_wheel_suits_any_python_and_shares_its_namespace(wheel):
    names = zipfile.ZipFile(wheel).namelist()

    assert "-py3-none-manylinux" in wheel.name
    assert "saltext/__init__.py" not in names
    assert [name for name in names if name.endswith("/LICENSE")]


def test_building_without_go_says_so(root, source):
    done = subprocess.run(
        [*PIP, "wheel", "--wheel-dir", root, source],
        env={**os.environ, "PATH": without_go()},
        capture_output=True,
        text=True,
        check=False,
    )

    assert done.returncode != 0
    assert "building from source needs Go" in done.stdout + done.stderr


def test_the_demo(root, wheel):
    subprocess.run([*PIP, "install", "--target", root, wheel], check=True)

    output = subprocess.check_output(
        [sys.executable, CHECKOUT / "integration" / "demo.py"],
        env={**os.environ, "PYTHONPATH": str(root)},
        text=True,
    )

    assert "Good morning from web1, one commit later." in output
    assert not Path(output.split("; cat ")[1].split()[0]).parent.exists()
