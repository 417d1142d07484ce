"""The engine's work: it is the daemon's eyes and voice on Salt's event bus."""

import logging
import queue
import secrets
import threading
import time
from collections.abc import Callable
from typing import Any

import salt.client
import salt.utils.event

from saltext.gitsnap import auto_sync, client, logs, news
from saltext.gitsnap.errors import GitsnapError

log = logging.getLogger(__name__)

_PREFIX = "salt/gitsnap/"
_MARK = _PREFIX + "mark"
_PAUSE_AFTER_ERROR = 1


class Relay:
    """Each job has a thread, since a master's worker may be waiting for a mark meanwhile."""

    def __init__(self, opts: Any) -> None:
        self._opts = opts
        self._daemon = client.for_opts(opts)
        # The masters of a cluster see each other's events.
        self._token = secrets.token_hex(8)
        self._to_ask: queue.SimpleQueue[list[str]] = queue.SimpleQueue()
        self._to_fire: list[tuple[str, dict[str, Any]]] = []

    def run(self) -> None:
        """Return when the master is gone, or after an error. Salt then starts it anew."""
        listener = threading.Thread(target=self._listen, name="gitsnap _listen", daemon=True)
        listener.start()
        while listener.is_alive() and not self._daemon.has_lost_its_master():
            listener.join(1)

    def _listen(self) -> None:
        try:
            with salt.utils.event.get_master_event(self._opts, self._opts["sock_dir"]) as bus:
                bus.connect_pub()
                self._begin()
                while True:
                    # With no time limit, after which Salt 3007 would reconnect and lose events.
                    if event := bus.get_event(wait=0, full=True, auto_reconnect=True):
                        self._hear(event["tag"], event["data"])
        except Exception:
            log.exception("gitsnap: the engine cannot read the master's event bus")

    def _begin(self) -> None:
        """Start the other jobs, now that no event can be missed."""
        self._tell(kind="restarted")
        self._repeat(self._speak)
        self._repeat(self._ask)
        if self._opts.get("gitsnap_auto_sync"):
            self._repeat(auto_sync.AutoSync(self._opts, self._fire).run)

    def _repeat(self, job: Callable[[], None]) -> None:
        def loop() -> None:
            while not self._daemon.has_lost_its_master():
                try:
                    job()
                except GitsnapError as error:
                    logs.error(f"engine: {error}", quiet_for=600)
                except Exception:
                    log.exception("gitsnap: the engine met an error, and goes on")
                time.sleep(_PAUSE_AFTER_ERROR)

        threading.Thread(target=loop, name=f"gitsnap {job.__name__}", daemon=True).start()

    def _hear(self, tag: str, data: dict[str, Any]) -> None:
        try:
            if tag == _MARK and data.get("engine") == self._token:
                self._tell(kind="mark", mark=data["mark"])
            elif item := news.of_event(tag, data):
                self._tell(**item)
        except (AttributeError, KeyError, TypeError, ValueError):
            # Minions may fire any event, and Salt trims large ones.
            log.debug("gitsnap: ignoring the malformed event %r", tag, exc_info=True)

    def _tell(self, **item: Any) -> None:
        try:
            self._daemon.call("news", **item)
        except GitsnapError as error:
            logs.error(f"engine: {error}", quiet_for=600)

    def _fire(self, tag: str, data: dict[str, Any]) -> None:
        self._to_fire.append((tag, data))

    def _speak(self) -> None:
        opts = self._opts
        with salt.utils.event.get_master_event(opts, opts["sock_dir"], listen=False) as bus:
            while not self._daemon.has_lost_its_master():
                work = self._daemon.call("watch")
                if work["mark"]:
                    bus.fire_event({"engine": self._token, "mark": work["mark"]}, _MARK)
                if "ask" in work:
                    self._to_ask.put(work["ask"])
                for event in work.get("events", ()):
                    self._fire(event["tag"], event["data"])
                while self._to_fire:
                    tag, data = self._to_fire[0]
                    if not bus.fire_event(data, _PREFIX + tag):
                        raise GitsnapError("cannot reach the master's event bus")
                    del self._to_fire[0]

    def _ask(self) -> None:
        minions = set(self._to_ask.get())
        with salt.client.get_local_client(mopts=self._opts, listen=False) as master:
            while True:
                while not self._to_ask.empty():
                    minions.update(self._to_ask.get())
                # The answers come back on the bus.
                master.run_job(sorted(minions), news.ASK, tgt_type="list", nocache=True)
                minions = set(self._to_ask.get())
