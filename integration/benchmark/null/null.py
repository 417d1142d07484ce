"""A fileserver backend that does nothing, so that what is left is Salt's own cost."""

import salt.payload

_site = {}


def init():
    with open(__opts__["null_site"], "rb") as file:
        _site.update(salt.payload.loads(file.read()))


def envs():
    return _site["envs"]


def file_list(load):
    return _site["files"]


def find_file(path, tgt_env="base", **query):
    return {"path": path, "rel": path}


def file_hash(load, fnd):
    return {"hsum": "0" * 64, "hash_type": "sha256"}


def serve_file(load, fnd):
    return {"data": b"" if load["loc"] else _site["content"], "dest": fnd["rel"]}
