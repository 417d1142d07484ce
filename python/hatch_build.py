"""Build hook: compiles the Go binary into the wheel, with the licences of its modules."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BINARY = "saltext/gitsnap/bin/gitsnap"
NOTICES = "saltext/gitsnap/bin/THIRD_PARTY_NOTICES.txt"
NOTICE_FILE = re.compile(r"(LICEN[CS]E|COPYING|NOTICE|PATENTS)([.-](?!go$).*)?", re.IGNORECASE)
MACHINES = {"amd64": "x86_64", "arm64": "aarch64", "ppc64le": "ppc64le", "s390x": "s390x"}


class GoBuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if shutil.which("go") is None:
            raise SystemExit(
                "saltext.gitsnap: building from source needs Go, and there is no `go` on PATH. "
                f"Install Go {self._go_version()} or newer, or install a wheel, which needs no Go."
            )
        system, arch = self._go("env", "GOOS", "GOARCH").split()
        if system != "linux" or arch not in MACHINES:
            raise SystemExit(
                f"saltext.gitsnap: {system}/{arch} is not supported. "
                f"Set GOOS=linux and GOARCH to one of {', '.join(MACHINES)}."
            )
        in_place = version == "editable"
        output = (Path(self.root, "python") if in_place else Path(self._scratch.name)) / BINARY
        flags = f"-ldflags=-s -w -X main.version={self.metadata.version}"
        self._go("build", "-trimpath", "-buildvcs=false", flags, "-o", str(output), "./cmd/gitsnap")

        # The binary is static, so it runs with any libc.
        machine = MACHINES[arch]
        build_data["tag"] = f"py3-none-manylinux2014_{machine}.musllinux_1_1_{machine}"
        build_data["pure_python"] = False
        if not in_place:
            notices = Path(self._scratch.name, NOTICES)
            notices.write_text(self._notices(), encoding="utf-8")
            build_data["force_include"] |= {str(output): BINARY, str(notices): NOTICES}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:  # noqa: ARG002
        self._scratch.cleanup()

    def _notices(self) -> str:
        parts = [
            "The program gitsnap holds the following Go modules, unchanged.\n"
            "`go mod download MODULE@VERSION` gets the source of each.\n"
        ]
        for name, files in self._notice_files().items():
            if not files:
                raise SystemExit(f"saltext.gitsnap: {name} has no licence file, so it cannot ship.")
            texts = dict.fromkeys(file.read_text("utf-8", "replace").strip() for file in files)
            parts += [f"{'=' * 80}\n{name}\n", *(f"{text}\n" for text in texts)]
        return "\n".join(parts)

    def _notice_files(self) -> dict[str, list[Path]]:
        """Return each linked module's notices, from its packages' directories up to its own."""
        fields = "{{.Path}}@{{.Version}}\t{{.Dir}}\t{{$.Dir}}"
        template = "{{with .Module}}{{if not .Main}}" + fields + "{{end}}{{end}}"
        directories: dict[str, set[Path]] = {}
        for line in self._go("list", "-deps", "-f", template, "./cmd/gitsnap").splitlines():
            name, top, package = line.split("\t")
            above = [Path(package), *Path(package).parents]
            directories.setdefault(name, set()).update(d for d in above if d.is_relative_to(top))
        root, version = self._go("env", "GOROOT", "GOVERSION").splitlines()
        # Distributions move Go's own licence away. The module that Go vendors has the same.
        standard = {Path(root), Path(root, "src/vendor/golang.org/x/net")}
        return {
            name: sorted(
                file
                for directory in found
                for file in directory.glob("*")
                if NOTICE_FILE.fullmatch(file.name) and file.is_file()
            )
            for name, found in [
                (f"The standard library of {version}", standard),
                *sorted(directories.items()),
            ]
        }

    def _go(self, *args: str) -> str:
        done = subprocess.run(
            ["go", *args],
            cwd=self.root,
            env={**os.environ, "CGO_ENABLED": "0"},
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        if done.returncode:
            raise SystemExit(
                f"saltext.gitsnap: `go {args[0]}` failed with the message above. "
                f"The build needs Go {self._go_version()} or newer."
            )
        return done.stdout

    def _go_version(self) -> str:
        lines = Path(self.root, "go.mod").read_text(encoding="utf-8").splitlines()
        return next(line.split()[1] for line in lines if line.startswith("go "))
