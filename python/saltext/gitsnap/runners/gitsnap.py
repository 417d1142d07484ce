"""Update and inspect the git remotes that gitsnap serves."""

from typing import TYPE_CHECKING, Any

import salt.utils.url

from saltext.gitsnap import client, inspection, options, report
from saltext.gitsnap.errors import GitsnapError

if TYPE_CHECKING:
    __context__: dict[str, Any]
    __salt_loader__: Any

__virtualname__ = "gitsnap"


def update() -> dict[str, Any]:
    """
    Fetch every fileserver and pillar remote, and return once the new commits are being served.

    Each remote's ``result`` is ``changed``, ``unchanged`` or ``failed``. The
    exit code is 1 if any failed.

    CLI Example:

    .. code-block:: bash

        salt-run gitsnap.update
    """
    answer = _call("update", fileserver=True, pillar=True)
    return _finish(answer, failed=bool(report.failures(answer)))


def status() -> dict[str, Any]:
    """
    Show each remote's state, served commits, last success and last error, and the runs in flight.

    The exit code is 1 only if the config is wrong or the daemon cannot start.

    CLI Example:

    .. code-block:: bash

        salt-run gitsnap.status
    """
    answer = _call("status")
    return _finish(answer, failed="errors" in answer)


def explain(path: str, saltenv: str = "base") -> dict[str, Any]:
    """
    Show which remote, ref and commit serve a file and what it shadows, or why nothing serves it.

    The exit code is 1 if a minion would not get the file.

    CLI Example:

    .. code-block:: bash

        salt-run gitsnap.explain salt://nginx/init.sls saltenv=dev
    """
    opts = _opts()
    path, named_env = salt.utils.url.parse(str(path).strip())
    env = str(named_env or saltenv)
    if not options.has_fileserver(opts):
        return _finish({"errors": ["gitsnap is not in fileserver_backend"]}, failed=True)
    answer = _call("explain", env=env, path=path)
    if "errors" in answer:
        return _finish(answer, failed=True)
    earlier, later = inspection.rival_files(opts, path, env)
    own = [answer["served_by"], *answer.pop("shadows", ())] if answer["served_by"] else []
    found = earlier + own + ([] if "refused_by" in answer else later)
    answer["served_by"] = found[0] if found else None
    if found[1:]:
        answer["shadows"] = found[1:]
    return _finish({"path": f"salt://{path}", "saltenv": env, **answer}, failed=not found)


def doctor() -> dict[str, Any]:
    """
    Check the config, the remotes, ownership, the engine, modules, top files and pillar.

    Each finding has a fix. The exit code is 1 if any is a fault. Nothing is deployed.

    CLI Example:

    .. code-block:: bash

        salt-run gitsnap.doctor
    """
    opts = _opts()
    names = ("cachedir", "extension_modules", "state_top", "state_top_saltenv")
    try:
        other_envs = inspection.other_envs(opts)
        findings = client.for_opts(opts).call(
            "doctor",
            None,
            **{name: str(opts.get(name) or "") for name in names},
            pillar_cache=bool(opts.get("pillar_cache")),
            other_envs=other_envs,
        )
    except GitsnapError as error:
        findings = [inspection.finding("fault", "daemon", str(error), inspection.DAEMON_FIX)]
    else:
        findings += inspection.shadowed_tops(opts, other_envs)
    runners, failures = inspection.runners(opts)
    answer: dict[str, Any] = {"faults": [], "warnings": [], "runners": runners}
    for finding in findings + failures + inspection.install():
        answer[finding.pop("level") + "s"].append(finding)
    answer["summary"] = f"{len(answer['faults'])} fault(s), {len(answer['warnings'])} warning(s)"
    return _finish(answer, failed=bool(answer["faults"]))


def check() -> dict[str, Any]:
    """
    Verify every manifest, pack and extracted file in the cache, and repair what is damaged.

    ``result`` is ``clean``, ``repaired`` or ``damaged``. The exit code is 1 if
    damage is left. Serving goes on meanwhile.

    CLI Example:

    .. code-block:: bash

        salt-run gitsnap.check
    """
    answer = _call("check")
    return _finish(answer, failed=answer.get("result") not in ("clean", "repaired"))


def compare(
    tgt: Any = None, tgt_type: str = "glob", saltenv: Any = None, pillarenv: Any = None
) -> dict[str, Any]:
    """
    Serve this config through stock Salt and through gitsnap, and show each difference.

    Run it before switching. Pillar is compiled for the targeted minions, or else
    for ten, from their cached grains; only keys are shown. ``saltenv`` and
    ``pillarenv`` narrow it down. The exit code is 1 on a difference, a dead
    entry or an error. The answer ends with the edit that makes the switch.

    CLI Example:

    .. code-block:: bash

        salt-run gitsnap.compare
        salt-run gitsnap.compare 'web*' saltenv=base,dev pillarenv=base
    """
    # Not at the top: it loads stock's git libraries, which no other function needs.
    from saltext.gitsnap.compare import comparison  # noqa: PLC0415

    run = comparison.Comparison(_opts())
    run.run(tgt, tgt_type, _names(saltenv), _names(pillarenv))
    answer = _finish(run.answer, failed=run.has_failed())
    return {key: answer[key] for key in sorted(answer)}


def _names(value: Any) -> list[str]:
    items = value if isinstance(value, list) else str("" if value is None else value).split(",")
    return [name for item in items if (name := str(item).strip())]


def _opts() -> Any:
    return __salt_loader__.loader().opts


def _call(op: str, **args: Any) -> dict[str, Any]:
    try:
        answer: dict[str, Any] = client.for_opts(_opts()).call(op, None, **args)
    except GitsnapError as error:
        return {"errors": [str(error)]}
    return answer


def _finish(answer: dict[str, Any], *, failed: bool) -> dict[str, Any]:
    # salt-run takes its exit code from the key; events and orchestration look at the context.
    __context__["retcode"] = int(failed)
    return {**answer, "retcode": int(failed)}
