"""The parts of explain and doctor that only Salt can answer: its other backends and its loader."""

import contextlib
import os
import re
from typing import Any

import salt.fileserver
import salt.loader

from saltext.gitsnap import client, installation, options
from saltext.gitsnap.errors import GitsnapError

DAEMON_FIX = "Check the install, and the owner and the free space of cachedir and sock_dir."

#: What explain and doctor read of Salt's options. None is secret.
_INSPECTED = (
    "cachedir",
    "extension_modules",
    "file_roots",
    "fileserver_backend",
    "pillar_cache",
    "state_top",
    "state_top_saltenv",
)


def options_of(opts: Any) -> dict[str, Any]:
    return {name: options.plain(opts.get(name)) for name in _INSPECTED}


def as_running(opts: Any) -> Any:
    """Return the options with what the running master has in the place of the file's."""
    with contextlib.suppress(GitsnapError):  # the command's own call reports that
        running = client.for_opts(opts).configured().get("salt", {})
        return {**opts, **{name: running[name] for name in _INSPECTED if name in running}}
    return opts


def finding(level: str, check: str, problem: str, fix: str) -> dict[str, Any]:
    return {"level": level, "check": check, "problem": problem, "fix": fix}


def edited_file(daemon: client.Client) -> list[dict[str, Any]]:
    """Return findings if the master's file is not what it runs on, and for what is wrong there."""
    configured = daemon.configured()
    if "differs" not in configured or configured.get("other_file"):
        return []
    problem, _, fix = configured["differs"].partition(". ")
    faults = {configured["fileserver_error"], configured["pillar_error"]} - {""}
    return [finding("warning", "config", problem, fix + ".")] + [
        finding("fault", "config", f"in the file: {fault}", "Correct that before a restart.")
        for fault in sorted(faults)
    ]


def install() -> list[dict[str, Any]]:
    """Return a finding if the next version of Salt's Python will not find gitsnap."""
    if not re.search(r"/extras-\d+\.\d+/", __file__):
        return []
    problem = (
        "gitsnap is in salt-pip's directory, which a Salt upgrade to a newer Python leaves behind. "
        "Salt then serves an empty pillar without an error"
    )
    fix = (
        "Install the wheel with --target /opt/gitsnap, "
        "and run /opt/gitsnap/saltext/gitsnap/bin/gitsnap install."
    )
    return [finding("warning", "install", problem, fix)]


def hidden_utils(opts: Any) -> list[dict[str, Any]]:
    """Return a finding if the config has changed so that gitsnap's utils_dirs hides another."""
    config_file = opts["conf_file"]
    if not os.path.exists(drop_in := installation.drop_in(config_file)):
        return []
    wanted = [path for dirs in installation.own_utils_dirs(config_file).values() for path in dirs]
    hidden = set(wanted or [installation.default_utils_dir(opts)]) - set(opts["utils_dirs"])
    if not hidden:
        return []
    problem = f"utils_dirs in {drop_in} leaves out {', '.join(sorted(hidden))}"
    return [finding("fault", "install", problem, "Run gitsnap install again.")]


def _other_backends(opts: Any) -> list[str]:
    return [name for name in opts["fileserver_backend"] if name != options.BACKEND]


def other_envs(opts: Any) -> list[str]:
    backends = _other_backends(opts)
    return list(map(str, salt.fileserver.Fileserver(opts).envs(backends))) if backends else []


def rival_files(opts: Any, path: str, env: str) -> tuple[list[Any], list[Any]]:
    """Return the other backends that have a file: those before gitsnap, and those after it."""
    order = list(opts["fileserver_backend"])
    earlier: list[Any] = []
    later: list[Any] = []
    if backends := _other_backends(opts):
        fileserver = salt.fileserver.Fileserver(opts)
        for name in backends:
            if found := fileserver.find_file(path, env, back=[name]).get("path"):
                is_later = options.BACKEND in order[: order.index(name)]
                (later if is_later else earlier).append({"backend": name, "file": found})
    return earlier, later


def shadowed_tops(daemon: client.Client, opts: Any, envs: list[str]) -> list[dict[str, Any]]:
    """Return a finding for each top file that both git and another backend have."""
    findings = []
    path = str(opts["state_top"]).removeprefix("salt://").lstrip("/")
    for env in envs if options.has_fileserver(opts) else ():
        try:
            origin = daemon.call("explain", env=env, path=path)["served_by"]
        except GitsnapError:
            continue  # the daemon's own checks report that
        earlier, later = rival_files(opts, path, env)
        if origin and earlier + later:
            winner, *losers = [
                f"{f['file']} of {f.get('remote') or f['backend']}"
                for f in [*earlier, origin, *later]
            ]
            problem = f"in environment {env}, {winner} shadows {' and '.join(losers)}"
            fix = "Salt reads one top file in each environment. Merge them, and remove the rest."
            findings.append(finding("warning", "top", problem, fix))
    return findings


def runners(opts: Any) -> tuple[dict[str, list[str]], list[dict[str, Any]]]:
    """Return the functions of each synced runner, and a finding for each that has none."""
    directory = os.path.join(opts["extension_modules"], "runners", "")
    if not os.path.isdir(directory):
        return {}, []
    loader = salt.loader.runner(opts, utils=salt.loader.utils(opts))
    functions: dict[str, list[str]] = {}
    findings = []
    for name, (path, *_) in list(loader.file_mapping.items()):
        if not path.startswith(directory):
            continue
        # Loaded by file, since __virtual__ may give it any name.
        known = set(loader._dict)
        loader._load_module(name)
        file = os.path.relpath(path, directory)
        if added := sorted(set(loader._dict) - known):
            functions[file] = added
        elif name in loader.missing_modules:
            reason = loader.missing_modules[name] or "its __virtual__ returned False"
            problem = f"the runner {file} does not load: {reason}"
            fix = "Correct it, or install what it imports with salt-pip. Then sync again."
            findings.append(finding("fault", "runners", problem, fix))
    return functions, findings
