"""A light minion: it takes jobs, runs them side by side, and returns."""

import asyncio
import contextlib
import itertools

import salt.utils.jid

from harness.swarm.job import Job
from harness.swarm.states import Work
from harness.swarm.wire import Channel, JobError

_PIDS = itertools.count(1000)


class _KilledError(Exception):
    pass


class _TurnedAwayError(Exception):
    pass


class LightMinion:
    def __init__(self, session, spawn, lag):
        self.name, self._session, self._spawn, self._lag = session.name, session, spawn, lag
        #: All its jobs share these, as a minion's do.
        self.cache, self.modules, self.pillar = {}, {}, {}
        #: For each job id, its entry in saltutil.running and its task.
        self._running = {}

    async def start(self):
        await self._session.sign_in()
        await self.refresh_pillar()
        with contextlib.closing(Channel(self._session)) as channel:
            await channel.ask("_minion_event", tag=f"salt/minion/{self.name}/start", data="started")

    def take(self, publication):
        job = Job(self.name, publication)
        self._spawn(self._run(job))
        return job

    async def refresh_pillar(self):
        """The minion's main process does this, so it is part of no job."""
        with contextlib.closing(Channel(self._session)) as channel, contextlib.suppress(JobError):
            job = Job(self.name, {"jid": "", "fun": ""})
            await Work(self, job, channel).pillar()
            self.pillar = job.pillars[0]

    async def _run(self, job):
        await asyncio.sleep(self._lag())
        self._running[job.jid] = {**job.publication, "pid": next(_PIDS)}, asyncio.current_task()
        channel = Channel(self._session, _watcher(job, self._running), job.refusals.append)
        try:
            with contextlib.closing(channel):
                job.result, outcome = await self._call(job, Work(self, job, channel)), "succeeded"
        except _TurnedAwayError as error:
            job.result, outcome = list(error.args), "turned away"
        except JobError as error:
            job.result, outcome = [str(error)], "failed"
        except (_KilledError, asyncio.CancelledError):
            job.end("killed")
            return
        finally:
            was_killed = self._running.pop(job.jid, None) is None
        if was_killed:
            job.end("killed")
            return
        await asyncio.sleep(self._lag())
        await self._return(job, is_success=outcome == "succeeded")
        job.end(outcome)

    async def _return(self, job, is_success):
        load = {"jid": job.jid, "fun": job.fun, "fun_args": job.publication["arg"]}
        load |= {"return": job.result, "success": is_success, "retcode": int(not is_success)}
        with contextlib.closing(Channel(self._session, job.note_request)) as channel:
            await channel.ask("_return", user=job.publication.get("user"), **load)

    async def _call(self, job, work):  # noqa: PLR0911
        others = {jid: entry for jid, (entry, _) in self._running.items() if jid != job.jid}
        match job.fun, *job.publication["arg"]:
            case ["test.ping"]:
                return True
            case ["state.apply" | "state.highstate"]:
                if runs := [
                    entry for entry in others.values() if str(entry["fun"]).startswith("state.")
                ]:
                    raise _TurnedAwayError(*map(_already_running, runs))
                return await work.highstate()
            case ["saltutil.sync_all"]:
                synced = await work.sync_all()
                self._spawn(self.refresh_pillar())
                return synced
            case [["saltutil.sync_all", "saltutil.refresh_pillar"], *_]:
                synced = await work.sync_all()
                await self.refresh_pillar()
                return {"saltutil.sync_all": synced, "saltutil.refresh_pillar": True}
            case ["saltutil.running"]:
                return list(others.values())
            case ["saltutil.find_job", jid]:
                return others.get(str(jid), {})
            case ["saltutil.kill_job", jid]:
                return self._kill(str(jid))
        raise JobError(f"a light minion cannot run {job.fun} with {job.publication['arg']}")

    def _kill(self, jid):
        if jid not in self._running:
            return ""
        entry, task = self._running.pop(jid)
        task.cancel()
        return f"killed {jid}, pid {entry['pid']}"


def _watcher(job, running):
    """Return what notes each request, and kills the job where its metadata says."""
    prefix, count = job.publication.get("metadata", {}).get("dies_at", ("", 0))

    def on_sent(load):
        job.note_request(load)
        if job.jid not in running:  # wait_for may swallow a cancellation
            raise _KilledError
        if count and sum(request.startswith(prefix) for _, request in job.requests) == count:
            raise _KilledError

    return on_sent


def _already_running(entry):
    """Nothing but these words marks a job that Salt has turned away."""
    fun, pid, jid = entry["fun"], entry["pid"], entry["jid"]
    started = salt.utils.jid.jid_to_time(jid)
    return (
        f'The function "{fun}" is running as PID {pid} and was started at {started} with jid {jid}'
    )
