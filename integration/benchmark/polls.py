"""What an idle poll downloads from a remote that has many refs of pull requests."""

import contextlib
import subprocess

from benchmark import workloads
from benchmark.peers import file_config
from benchmark.results import OURS, Row, Target
from benchmark.server import Server
from harness.repo import GIT_ENV

BYTES = "Refs downloaded by an idle poll, bytes"
GIT = "git fetch"


def run(bench, shape=workloads.SHAPES["small"], pull_requests=20_000):
    with bench.directory() as root, contextlib.closing(Server(root)) as server:
        site = workloads.Site(root, shape)
        (repo,), (url,) = site.repos, site.urls(server.url)
        script = (f"create refs/pull/{n}/head master\n" for n in range(pull_requests))
        repo.git("update-ref", "--stdin", stdin="".join(script).encode())
        repo.git("pack-refs", "--all")

        def git(*args):
            subprocess.run(["git", *args], env=GIT_ENV, cwd=root, check=True)

        git("clone", "--quiet", "--no-checkout", url, "clone")
        names, (expected,) = [OURS, *bench.stock], site.expected(shape.sample()[-1:]).items()
        with bench.peers({name: file_config(name, site, server.url) for name in names}) as peers:

            def poll(name):
                server.sent.clear()
                if name == GIT:
                    git("-C", "clone", "fetch", "--quiet")
                else:
                    peers[name].time("update_and_read", shape, *expected)
                return sum(server.sent)

            samples = bench.turns([OURS, GIT, *bench.stock], poll, rounds=1)
        yield Row(BYTES, f"{pull_requests:,} pull requests", samples, [Target(None, 2000)])
