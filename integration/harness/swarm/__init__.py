"""Hundreds of light minions in one thread, for a real Salt 3008 master on 127.0.0.1.

Publish to them as to any minions, by a glob or a list. They run test.ping, state.apply,
saltutil.sync_all, saltutil.running, saltutil.find_job, saltutil.kill_job and the refresh after a
trial. A job published with ``metadata={"dies_at": [prefix, count]}`` dies without a return, just
after it has sent that many requests that start with the prefix.

They share one subscription, so the master is spared sending each job to every minion. They do not
sign in again, so they do not outlive the master's process.
"""

import asyncio
import fnmatch
import resource
import threading

import salt.payload
import zmq.asyncio

from harness.swarm.minion import LightMinion
from harness.swarm.wire import Key, Session

_STARTING_AT_ONCE = 8


class Swarm:
    def __init__(self, master, names, lag=lambda: 0, port=None):
        """lag gives the seconds that a job takes to start, and again to send its return."""
        self.names = list(names)
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._context = zmq.asyncio.Context()
        self._context.set(zmq.MAX_SOCKETS, 1024 + 8 * len(self.names))
        # What a job has sent still arrives after it is killed.
        self._context.linger = 1000
        self._publish_port = master.config["publish_port"]
        key, port = Key(), port or master.config["ret_port"]
        self._sessions = [Session(self._context, port, key, name) for name in self.names]
        self.minions = {s.name: LightMinion(s, self._spawn, lag) for s in self._sessions}
        self._jobs, self._tasks, self._errors = {}, set(), []
        self._arrival = threading.Condition()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def start(self):
        """Return once each minion has signed in, compiled its pillar and said that it is up."""
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def close(self):
        """Stop, and raise any error that the swarm itself has met."""
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._context.destroy(linger=0)
        if self._errors:
            raise self._errors[0]

    def refresh_pillar(self, name):
        """Return a minion's pillar, which it asks for outside any job."""
        asyncio.run_coroutine_threadsafe(self.minions[name].refresh_pillar(), self._loop).result()
        return self.minions[name].pillar

    def claim(self, jid, timeout=120):
        """Return a published job's record on each minion that took it, and forget them."""
        with self._arrival:
            if not self._arrival.wait_for(lambda: jid in self._jobs, timeout):
                raise TimeoutError(f"waited {timeout} s for the job {jid} to reach the swarm")
            return self._jobs.pop(jid)

    async def _start(self):
        subscription = self._context.socket(zmq.SUB)
        subscription.subscribe(b"")
        subscription.connect(f"tcp://127.0.0.1:{self._publish_port}")
        waiting = iter(self.minions.values())

        async def start_each():
            for minion in waiting:
                await minion.start()

        await asyncio.gather(*(start_each() for _ in range(_STARTING_AT_ONCE)))
        self._spawn(self._listen(subscription))

    async def _stop(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _spawn(self, coroutine):
        task = self._loop.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._reap)

    def _reap(self, task):
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            self._errors.append(task.exception())

    async def _listen(self, subscription):
        cipher = self._sessions[0].publications
        while True:
            sealed = salt.payload.loads((await subscription.recv_multipart())[-1])["load"]
            # A minion drops a job whose serial number is out of order.
            if publication := cipher.loads(sealed):
                jobs = [minion.take(publication) for minion in self._targets(publication["tgt"])]
                with self._arrival:
                    self._jobs[publication["jid"]] = jobs
                    self._arrival.notify_all()

    def _targets(self, target):
        names = fnmatch.filter(self.names, target) if isinstance(target, str) else target
        return [self.minions[name] for name in names if name in self.minions]
