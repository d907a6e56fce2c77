"""Samples the OOM killer's count and /dev/shm while CMD runs, to explain a crash.

Afterwards is too late: the count does not say when it rose or who was killed, and CMD's shared
memory is freed as it dies.
"""

import contextlib
import os
import time
from collections import deque
from dataclasses import dataclass

from agent.sidecar.ending import Shortage
from agent.sidecar.store import Store
from agent.supervisor import link
from probes.children.runner import Runner
from probes.system import cgroup

# torchrun and vLLM take some tens of seconds to give up after a worker has been killed.
OOM_SECONDS = 60.0
SHM_SECONDS = 5.0
# From the kill of a process of ours until we have seen it die, or a new sidecar has started.
NOTICE_SECONDS = 10.0
# Between two readings of the count while CMD runs. It is read once more when CMD has ended.
COUNT_SECONDS = NOTICE_SECONDS / 2


@dataclass(frozen=True)
class OomKills:
    """Which of the control group's kills hit the workload. Under `run` it outlives the sidecar."""

    count: int
    times: tuple[float, ...] = ()
    """When each recent kill was seen, except the kills of our own processes."""
    sidecars_killed: int = 0

    def after(self, count: int, our_deaths: int, sidecars_killed: int, now: float) -> "OomKills":
        """Add the new kills, and take off the newest for each process of ours that was killed."""
        times = [at for at in self.times if now - at <= OOM_SECONDS] + [now] * (count - self.count)
        for _ in range(our_deaths + sidecars_killed - self.sidecars_killed):
            if times and now - times[-1] <= NOTICE_SECONDS:
                times.pop()
        return OomKills(count, tuple(times), sidecars_killed)


class ShortageWatch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._kills: OomKills | None = store.load(link.OOM_KILLS)
        self._children_killed = Runner.killed_from_outside
        self._shm_used: deque[tuple[float, int]] = deque()
        self._shm_size, self._count_at = 0, 0.0

    def look(self, status: link.Status) -> None:
        now = time.monotonic()
        if now >= self._count_at or status.is_ending or not status.command_pid:
            self._count_at = now + COUNT_SECONDS
            self._look_at_kills(status, now)
        with contextlib.suppress(OSError):  # there is no /dev/shm
            shm = os.statvfs("/dev/shm")
            self._shm_size = shm.f_blocks * shm.f_frsize
            self._shm_used.append((now, (shm.f_blocks - shm.f_bavail) * shm.f_frsize))
        while self._shm_used and now - self._shm_used[0][0] > SHM_SECONDS:
            self._shm_used.popleft()

    def shortage(self) -> Shortage:
        limit = cgroup.memory()
        return Shortage(
            oom_kills=len(self._kills.times) if self._kills else 0,
            memory_limit=limit.most if limit else None,
            shm_used=max((used for _, used in self._shm_used), default=0),
            shm_size=self._shm_size,
        )

    def _look_at_kills(self, status: link.Status, now: float) -> None:
        children_killed = Runner.killed_from_outside  # first, so that the count has each of these
        count = cgroup.oom_kills()
        if count is None:
            return
        deaths, self._children_killed = children_killed - self._children_killed, children_killed
        kills = OomKills(count, sidecars_killed=status.sidecars_killed)
        if self._kills and status.command_pid:  # until then, no kill is the workload's
            kills = self._kills.after(count, deaths, status.sidecars_killed, now)
        if kills != self._kills:
            self._kills = kills
            self._store.save(link.OOM_KILLS, kills)
