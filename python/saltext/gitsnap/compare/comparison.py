"""Serves one config through stock and through gitsnap, and tells what differs and why."""

import collections
from typing import Any

from saltext.gitsnap import options
from saltext.gitsnap.compare import edits, sides, survey
from saltext.gitsnap.compare.survey import FILES, PILLAR
from saltext.gitsnap.errors import GitsnapError
from saltext.gitsnap.salt_internals import backends

#: How many minions are compared if no target is given.
SAMPLE = 10

_NO_PILLARENV = "(no pillarenv)"
_STAND_IN = "gitsnap-compare"
_DEAD_FIX = "Correct or remove it, or add optional: true to it as you switch."
_READS_CHECKOUT = "reads a checkout of stock git_pillar, which gitsnap does not update"
_READER_FIX = "Move it under the entry of its repository, as ext_pillar with paths from __root__."


class Comparison:
    """answer is filled in as far as the comparison gets."""

    def __init__(self, opts: Any) -> None:
        self._opts = opts
        self._daemon = options.client_for(sides.gitsnap(opts))
        # A dead entry would refuse everything, and hide all other differences.
        self._lenient = sides.gitsnap(opts, gitsnap_optional=True)
        self._behind: set[str] = set()
        self._count = 0
        self._way_back: list[str] = []
        self.answer: dict[str, Any] = collections.defaultdict(list)

    def run(self, tgt: Any, tgt_type: str, saltenvs: list[str], pillarenvs: list[str]) -> None:
        readers = options.checkout_readers(self._opts)
        for name in readers:
            self.answer["errors"].append(f"{name} {_READS_CHECKOUT}")
        try:
            status = self._fetch()
            self._check_entries(status)
            self._check_pins(status)
            grains = self._grains(tgt, tgt_type) if status.get(PILLAR) else {}
            self._compare(survey.Scope(saltenvs, pillarenvs or self._pillarenvs(status), grains))
        except GitsnapError as error:
            self.answer["errors"].append(str(error))
        dead, errors = (len(self.answer.get(key, ())) for key in ("dead_entries", "errors"))
        self.answer["summary"] = (
            f"{self._count} difference(s), {dead} dead entries, {errors} error(s)"
        )
        fixes = [f"{entry['entry']}: {_DEAD_FIX}" for entry in self.answer.get("dead_entries", ())]
        fixes += [f"{name}: {_READER_FIX}" for name in readers]
        self.answer["to_switch"] = fixes + edits.to_switch(self._opts)
        if self._way_back:
            self.answer["before_going_back"] = self._way_back

    def has_failed(self) -> bool:
        return any(key in self.answer for key in ("differences", "dead_entries", "errors", "pins"))

    def _fetch(self) -> dict[str, Any]:
        self._daemon.call("update", None, fileserver=True, pillar=True)
        status: dict[str, Any] = self._daemon.call("status")
        if "errors" in status:
            raise GitsnapError("; ".join(status["errors"]))
        return status

    def _check_entries(self, status: dict[str, Any]) -> None:
        for half in (FILES, PILLAR):
            for entry, remote in status.get(half, {}).items():
                if warning := remote.get("warning"):
                    self.answer["notes"].append(warning)
                if remote["state"] == "ok":
                    continue
                if remote["commits"]:
                    self._behind.add(half)
                    self.answer["errors"].append(f"gitsnap may be stale: {remote['last_error']}")
                elif not remote.get("optional"):
                    self.answer["dead_entries"].append(
                        {"entry": entry, "error": remote["last_error"]}
                    )

    def _check_pins(self, status: dict[str, Any]) -> None:
        """Stock knows no pin, trial or lock, and would serve what they hold back."""
        for env, pin in status.get("pins", {}).items():
            self.answer["pins"].append(f"environment {env} is held by a {pin['by']}{_signed(pin)}")
            self._way_back.append(
                f"Push what {env} is to get, and run salt-run gitsnap.unpin {env}."
            )
        for trial in status.get("trials", ()):
            tried = f"{len(trial['minions'])} minion(s) try {trial['ref']} as {trial['env']}"
            self.answer["pins"].append(tried + _signed(trial))
            self._way_back.append(f"Merge or drop {trial['ref']}, and run salt-run gitsnap.untry.")
        for half in (FILES, PILLAR):
            for entry, remote in status.get(half, {}).items():
                if since := remote.get("locked_since"):
                    self.answer["pins"].append(f"{entry} is locked{_signed({'since': since})}")
                    self._way_back.append(
                        f"Push what {entry} is to serve, and run salt-run fileserver.clear_lock."
                    )

    def _grains(self, tgt: Any, tgt_type: str) -> dict[str, dict[str, Any]]:
        cached = backends.cached_grains(self._opts, "*" if tgt is None else tgt, tgt_type)
        names = sorted(name for name, grains in cached.items() if grains)
        if tgt is not None and not names:
            raise GitsnapError(f"no minion with cached grains matches {tgt!r}. Check the target")
        if missing := sorted(set(cached) - set(names)):
            self.answer["notes"].append(f"no grains are cached for {', '.join(missing)}")
        if not names:
            self.answer["notes"].append(f"pillar is compared for a made-up minion, {_STAND_IN}")
            return {_STAND_IN: {"id": _STAND_IN}}
        if tgt is None and len(names) > SAMPLE:
            note = (
                f"pillar is compared for {SAMPLE} of {len(names)} minions. Give a target for others"
            )
            self.answer["notes"].append(note)
            names = [names[n * len(names) // SAMPLE] for n in range(SAMPLE)]
        return {name: cached[name] for name in names}

    @staticmethod
    def _pillarenvs(status: dict[str, Any]) -> list[str]:
        remotes = status.get(PILLAR, {}).values()
        return sorted({"", *(env for remote in remotes for env in remote.get("pillarenvs", ()))})

    def _compare(self, scope: survey.Scope) -> None:
        ours = survey.take(self._lenient, scope)
        self.answer["served"] = _count(ours, scope)
        with sides.stock(self._opts, with_cache=True) as opts:
            stock = survey.take(opts, scope)
        for side, result in (("gitsnap", ours), ("stock", stock)):
            for half, reason in result.failures.items():
                self.answer["errors"].append(f"the {half} of {side} cannot be read: {reason}")
        unread = {*ours.failures, *stock.failures}
        keys = {key for key in _differing(stock, ours) if key[0] not in unread}
        if keys:
            with sides.stock(self._opts, with_cache=False) as opts:
                fresh = survey.take(opts, scope)
            stock.log += fresh.log
            self._fetch()
            # A push that came meanwhile, or a template with a clock or dice in it.
            unsettled = _differing(ours, survey.take(self._lenient, scope))
            for key in sorted(keys):
                self._report(key, stock, ours, fresh, is_settled=key not in unsettled)
        if stock.log:
            self.answer["stock_log"] = list(dict.fromkeys(stock.log))

    def _report(
        self,
        key: tuple[str, ...],
        stock: survey.Survey,
        ours: survey.Survey,
        fresh: survey.Survey,
        *,
        is_settled: bool,
    ) -> None:
        half, *places, name = key
        whole_env = (FILES, places[0], "")
        if half == FILES and name and (whole_env in stock.facts) != (whole_env in ours.facts):
            return
        text = _describe(stock.facts.get(key), ours.facts.get(key))
        if is_settled:
            self._count += 1
            if fresh.facts.get(key) == ours.facts.get(key):
                text += "; stock is stale"
            elif half in self._behind:
                text += "; gitsnap may be stale"
            elif fresh.facts.get(key) != stock.facts.get(key):
                text += "; stock is stale or cannot fetch"
        found = self.answer.setdefault("differences" if is_settled else "inconclusive", {})
        for place in (half, *places):
            found = found.setdefault(place or _NO_PILLARENV, {})
        found[name or "/"] = text


def _signed(pin: dict[str, Any]) -> str:
    why = ": ".join(pin[key] for key in ("who", "reason") if key in pin)
    return f" since {pin['since']}" + (f" ({why})" if why else "")


def _differing(one: survey.Survey, other: survey.Survey) -> set[tuple[str, ...]]:
    return {key for key in {*one.facts, *other.facts} if one.facts.get(key) != other.facts.get(key)}


def _describe(stock: dict[str, Any] | None, ours: dict[str, Any] | None) -> str:
    if stock is None or ours is None:
        return (
            f"{(stock or ours or {}).get('kind', 'link')} only in {'stock' if stock else 'gitsnap'}"
        )
    if stock.get("kind") != ours.get("kind"):
        return f"{stock.get('kind', 'link')} in stock, {ours.get('kind', 'link')} in gitsnap"
    aspects = [name for name in sorted({*stock, *ours}) if stock.get(name) != ours.get(name)]
    return "other " + " and ".join(aspects)


def _count(ours: survey.Survey, scope: survey.Scope) -> dict[str, Any]:
    files = collections.Counter[str]()
    keys = collections.Counter[str]()
    for key, aspects in ours.facts.items():
        if key[0] == FILES:
            if key[1] != backends.ANY_OTHER:
                files[key[1]] += aspects.get("kind") == "file"
        elif key[3] != survey.ERRORS:
            keys[key[2] or _NO_PILLARENV] += 1
    counts = {"files": dict(files), "minions": list(scope.grains), "pillar_keys": dict(keys)}
    if failing := [key for key in ours.facts if key[0] == PILLAR and key[3] == survey.ERRORS]:
        counts["pillar_errors"] = [f"{key[1]} {key[2] or _NO_PILLARENV}" for key in failing]
    return counts
