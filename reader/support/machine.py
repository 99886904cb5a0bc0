"""How much of the machine this process may use."""

import math
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

_CGROUPS, _OWN_CGROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# torchrun and Ray; Open MPI; MPICH and Intel MPI; srun.
_LOCAL_RANKS = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE")


def cores() -> int:
    """The cores that are this process's share, under a container's CPU quota and beside other ranks."""
    own, ranks = _allowed_cores(0), _local_ranks()
    # A launcher that binds each rank to its cores has shared them out already, and can itself use them all.
    shared = max(own, _allowed_cores(os.getppid())) if ranks > 1 else own
    return max(1, min(own, int(min(shared, _quota()) // ranks)))


def _allowed_cores(pid: int) -> int:
    with suppress(AttributeError, OSError):
        return len(os.sched_getaffinity(pid))
    return os.cpu_count() or 1


def _local_ranks() -> int:
    found = (re.match(r"[1-9]\d*", os.environ.get(name, "")) for name in _LOCAL_RANKS)
    return next((int(match[0]) for match in found if match), 1)


@cache
def _quota() -> float:
    """The tightest limit of this process's control group and those above it, in whole cores."""
    groups, limits = [Path()], [math.inf]
    with suppress(OSError):
        for _, controllers, path in (line.split(":", 2) for line in _OWN_CGROUP.read_text().splitlines()):
            if not controllers or "cpu" in controllers.split(","):
                groups += [Path(path.lstrip("/")), *Path(path.lstrip("/")).parents]
    for group in groups:
        version_1 = [_CGROUPS / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
        for files in ([_CGROUPS / group / "cpu.max"], version_1):
            with suppress(OSError, ValueError):  # No such file, or "max".
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                limits += [math.ceil(quota / period)] * (quota > 0)
    return min(limits)
