"""From a forge's hook to the new file, on a running master that no poll helps."""

import contextlib

from benchmark import workloads
from benchmark.peers import Peer, file_config
from benchmark.results import OURS, Row, Target
from benchmark.server import Server
from harness import system
from harness.forge import PushHook

TABLE = "Push to served by webhook, ms"


def run(bench):
    for case, shape in workloads.SHAPES.items():
        with bench.directory() as root, contextlib.closing(Server(root)) as server:
            yield measure(bench, case, workloads.Site(root, shape), server)


def measure(bench, case, site, server):
    hook = PushHook(system.free_port(), "secret", site.urls(server.url)[-1])
    config = file_config(OURS, site, server.url) | {
        "gitsnap_poll": False,
        "gitsnap_webhook_listen": f"127.0.0.1:{hook.port}",
        "gitsnap_webhook_secret": hook.secret,
    }
    changed = site.shape.sample()[-1:]
    with bench.master(config) as master:
        master.start()
        master.wait_for(lambda: system.is_listening(hook.port), "the webhook listener")
        # This also lets the master's workers finish their start.
        master.run("gitsnap.update")
        # It waits for the relay. A minion that reads before that is asked, and the peer is none.
        master.run("gitsnap.doctor")
        with contextlib.closing(Peer(bench, OURS, master)) as peer:
            peer.call("start")
            peer.time("look_ups", site.expected(changed))

            def deploy(_name):
                return peer.time("hook_and_read", hook, *site.expected(changed).popitem())

            samples = bench.turns([OURS], deploy, 31, 10, before=lambda: site.push(changed))
    return Row(TABLE, f"{case}, HTTP", samples, [Target(None, 250)])
