"""Records the requests that minions send to a test's master."""

import contextlib
import threading

import salt.crypt
import salt.payload
import zmq

from harness.swarm.job import describe


class Tap:
    """It passes on whatever is sent to its port, and reads it with the master's session keys."""

    def __init__(self, master):
        self._sessions = master.root / "cache" / "sessions"
        self._address = f"tcp://127.0.0.1:{master.config['ret_port']}"
        self._loads = []
        self._context = zmq.Context()
        self._context.linger = 0
        minions = self._context.socket(zmq.ROUTER)
        self.port = minions.bind_to_random_port("tcp://127.0.0.1")
        threading.Thread(target=self._pass_on, args=[minions], daemon=True).start()

    def _pass_on(self, minions):
        # The master cannot reply through a second router, so each request gets a connection.
        askers = {}
        with contextlib.suppress(zmq.ContextTerminated):
            while True:
                for source in zmq.select([minions, *askers], [], [])[0]:
                    *envelope, message = source.recv_multipart()
                    if source is minions:
                        self._record(salt.payload.loads(message))
                        server = self._context.socket(zmq.REQ)
                        server.connect(self._address)
                        server.send(message)
                        askers[server] = envelope
                    else:
                        minions.send_multipart([*askers.pop(source), message])
                        source.close()
        for socket in [minions, *askers]:
            socket.close()

    def _record(self, request):
        if request["enc"] == "aes":
            key = (self._sessions / request["id"]).read_text()
            self._loads.append(salt.crypt.Crypticle({}, key).loads(request["load"]))

    def requests(self, minion):
        return [describe(load) for load in self._loads if load["id"] == minion]

    def close(self):
        self._context.term()
