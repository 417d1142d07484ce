"""Replies that make an unmodified minion fail.

A fileserver backend cannot just raise. The master turns an exception into an
empty string, which a minion takes for an empty list or for the end of a file:
it then deletes files, or writes short ones, and reports success. These replies
lean on Salt's internals, so integration/test_fail_closed.py pins them on every
supported release.
"""

from typing import Any

_REASON = "refused"


class _Entry(tuple[str]):
    """A list entry that passes the master's merge, prefix filter and sort.

    It reaches the minion as a nested list, where the first string method raises.
    """

    __slots__ = ()

    def startswith(self, _prefix: str) -> bool:
        return True

    def __lt__(self, _other: object) -> bool:
        return True

    def __gt__(self, _other: object) -> bool:
        return False


def path_list(reason: str) -> list[Any]:
    return [_Entry((f"gitsnap: {reason}",))]


def found_file(path: str, reason: str) -> dict[str, Any]:
    """Claim the file, or a later backend's file of that name would be served in its place."""
    return {"path": path, "rel": path, _REASON: reason}


def is_refused(fnd: dict[str, Any]) -> bool:
    return _REASON in fnd


def file_hash(hash_type: str) -> dict[str, str]:
    """Match no file, so that the minion does not trust the copy in its cache."""
    return {"hsum": "gitsnap cannot serve this file; see the master's log", "hash_type": hash_type}


def chunk(fnd: dict[str, Any]) -> dict[str, Any]:
    """Promise gzip and send something else, on which the minion raises before it writes."""
    return {"data": b"gitsnap cannot serve this file", "dest": fnd["rel"], "gzip": 1}
