"""The ways to a site's repositories. Each yields a function that gives a peer's config."""

import contextlib
import functools
import os
import shutil

import trustme

from benchmark.peers import file_config
from benchmark.results import OURS
from benchmark.server import Server
from harness.sshd import SshServer


@contextlib.contextmanager
def local(site):
    yield lambda name: file_config(name, site)


@contextlib.contextmanager
def http(site, delay=0):
    with contextlib.closing(Server(site.root, delay)) as server:
        yield lambda name: file_config(name, site, server.url)


@contextlib.contextmanager
def https(site):
    authority, ca_file = trustme.CA(), str(site.root / "ca.pem")
    authority.cert_pem.write_to_path(ca_file)
    trust = {"bench_environ": {"GIT_SSL_CAINFO": ca_file}}
    server = Server(site.root, certificate=authority.issue_cert("localhost"))
    with contextlib.closing(server):
        yield lambda name: file_config(name, site, server.url) | trust


@contextlib.contextmanager
def ssh(site):
    server = SshServer(site.root / "sshd")
    try:
        key = server.key
        # git's ssh would look in the account's home, which is not the benchmark's to write.
        options = f"-F none -o UserKnownHostsFile={server.known_hosts} -i '{key}'"
        program = server.home / "ssh"
        program.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} {options} "$@"\n')
        program.chmod(0o755)

        def config(name):
            path = os.environ["PATH"] if name == OURS else f"{server.home}:{os.environ['PATH']}"
            login = {"gitfs_privkey": str(key), "gitfs_pubkey": f"{key}.pub"}
            return {
                **file_config(name, site, f"ssh://{server.user}@127.0.0.1:{server.port}"),
                **(login if name in (OURS, "pygit2") else {}),
                "bench_environ": {"HOME": str(server.home), "PATH": path},
            }

        yield config
    finally:
        server.stop()


ALL = {
    "file://": local,
    "HTTP": http,
    "HTTP + 50 ms": functools.partial(http, delay=0.05),
    "https": https,
    "ssh": ssh,
}
