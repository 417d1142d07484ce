"""Build hook: compiles the Go binary into the wheel."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BINARY = "saltext/gitsnap/bin/gitsnap"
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
            build_data["force_include"][str(output)] = BINARY

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:  # noqa: ARG002
        self._scratch.cleanup()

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
