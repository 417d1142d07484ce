"""An ordinary user who can run Salt."""

import os
import pwd
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from harness import system


class Stranger:
    """For root this is nobody, with a copy of Python and Salt, since root's may be private."""

    def __init__(self, root):
        is_root = os.geteuid() == 0
        self.account = pwd.getpwnam("nobody") if is_root else pwd.getpwuid(os.geteuid())
        self.name = self.account.pw_name
        self._programs, self._env, self._ids = Path(sys.executable).parent, {}, {}
        if is_root:
            self._copy_python(root)
            self._ids = {
                "user": self.account.pw_uid,
                "group": self.account.pw_gid,
                "extra_groups": [],
            }

    def _copy_python(self, root):
        def link(source, destination):
            try:
                os.link(source, destination)
            except OSError:
                shutil.copy2(source, destination)

        library = root / sys.platlibdir / Path(sysconfig.get_path("stdlib")).name
        unused = shutil.ignore_patterns("site-packages", "test", "config-*", "sitecustomize.py")
        shutil.copytree(sysconfig.get_path("stdlib"), library, ignore=unused, copy_function=link)
        shutil.copytree(sysconfig.get_path("purelib"), root / "packages", copy_function=link)
        system.copy_gc_settings(library / "sitecustomize.py")
        for shared in Path(sysconfig.get_config_var("LIBDIR")).glob("libpython3*.so*"):
            shutil.copy(shared, library.parent)
        programs, self._programs = self._programs, root / "bin"
        self._programs.mkdir()
        python = shutil.copy(sys.executable, self._programs / "python3")
        for script in programs.glob("salt*"):
            body = script.read_text().partition("\n")[2]
            Path(shutil.copy(script, self._programs)).write_text(f"#!{python}\n{body}")
        self._env = {"PYTHONPATH": str(root / "packages"), "LD_LIBRARY_PATH": str(library.parent)}
        if sys.pycache_prefix:
            self._copy_bytecode(root, {"stdlib": library, "purelib": root / "packages"})
        root.chmod(0o755)

    def _copy_bytecode(self, root, copies):
        ours, theirs = Path(sys.pycache_prefix), root / "bytecode"
        for name, copy in copies.items():
            compiled = ours / Path(sysconfig.get_path(name)).relative_to("/")
            shutil.copytree(compiled, theirs / copy.relative_to("/"))
        self.give(theirs)
        self._env["PYTHONPYCACHEPREFIX"] = str(theirs)

    def configure(self, node):
        """Make the node's files this user's, and let root go on starting its commands."""
        node.programs = self._programs
        node.env |= self._env | {"PATH": f"{self._programs}:/usr/bin:/bin"}
        node.config["user"] = self.name
        node.write_config(node.config_dir)
        node.root.parent.chmod(0o755)
        self.give(node.root)
        return node

    def take_over(self, node):
        """Also run the node's commands as this user."""
        self.configure(node).as_user = self._ids
        node.env |= {"HOME": str(node.root), "USER": self.name, "LOGNAME": self.name}
        return node

    def python(self, code, *args):
        """Run code as this user, and return what it prints."""
        command = [self._programs / "python3", "-c", code, *args]
        return subprocess.check_output(command, env=self._env, cwd="/", text=True, **self._ids)

    def give(self, path):
        subprocess.run(["chown", "-R", self.name, path], check=True)
