"""Whether the container has the memory for one more executor."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_SPARE_SHARE = 0.1  # of the limit
_NO_LIMIT = 2**60  # cgroup v1 writes "no limit" as a huge number


class Memory(NamedTuple):
    limit: int
    used: int  # without the file cache that the kernel would drop first


def has_room(taking: Sequence[int], others: Sequence[int]) -> bool:
    """Given the process ids of the executors that still take jobs, and of the others."""
    if not (limited := read_limits()):
        return True
    import psutil

    sizes = {}
    for pid in *taking, *others:
        with contextlib.suppress(psutil.Error):
            sizes[pid] = psutil.Process(pid).memory_info().rss
    # A new executor will grow as large as the largest has, and so will those that take jobs.
    largest = max(sizes.values(), default=0)
    needed = largest + sum(largest - sizes.get(pid, largest) for pid in taking)
    return all(each.used + needed <= each.limit * (1 - _SPARE_SHARE) for each in limited)


def read_limits(root: Path = Path("/")) -> list[Memory]:
    """Each limit on our cgroup or one above it. None where there are no cgroups."""
    found = []
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers == "":
                mount, files = "sys/fs/cgroup", ("memory.max", "memory.current", "inactive_file")
            elif controllers == "memory":
                mount = "sys/fs/cgroup/memory"
                files = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"
            else:
                continue
            # A container may see its own cgroup at the top, under none of these longer paths.
            path = Path(group.lstrip("/"))
            found += [_read(root / mount / folder, *files) for folder in (path, *path.parents)]
    return [memory for memory in found if memory and memory.limit < _NO_LIMIT]


def _read(folder: Path, limit: str, used: str, cache: str) -> Memory | None:
    try:
        statistics = dict(
            line.split() for line in (folder / "memory.stat").read_text().splitlines()
        )
        in_use = int((folder / used).read_text()) - int(statistics.get(cache, 0))
        return Memory(int((folder / limit).read_text()), in_use)
    except (OSError, ValueError):  # no such cgroup, or its limit is "max"
        return None
