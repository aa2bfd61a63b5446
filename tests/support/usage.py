"""What a running profiler uses, as the kernel counts it. Its child processes are included."""

import contextlib
import ctypes
import platform
import re
from pathlib import Path

BPF_CALL = {"x86_64": 321, "aarch64": 280}[platform.machine()]
_libc = ctypes.CDLL(None, use_errno=True)


def system_call(number, *arguments):
    result = _libc.syscall(number, *arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"system call {number} failed; run as root")
    return result


def time_bpf_programs():
    """BPF_ENABLE_STATS, which lasts as long as the descriptor that it returns."""
    return system_call(BPF_CALL, 32, bytes(4), 4)


def _texts(pid, pattern):
    for path in Path("/proc", str(pid)).glob(pattern):
        with contextlib.suppress(OSError):
            yield path.read_text()


def family(pid):
    processes = {int(path.name) for path in Path("/proc").glob("[0-9]*")}
    children = [p for p in processes if any(f"\nPPid:\t{pid}\n" in t for t in _texts(p, "status"))]
    return [pid, *children]


def bpf_objects(pid, kind):
    """The fields of each "prog" or "map" that the process holds, by its id."""
    described = (dict(re.findall(r"(\w+):\s*(\d+)\n", text)) for text in _texts(pid, "fdinfo/*"))
    return {
        int(fields[f"{kind}_id"]): {name: int(value) for name, value in fields.items()}
        for fields in described
        if f"{kind}_type" in fields
    }


def bpf_object_exists(kind, number):
    get_next_id = {"prog": 11, "map": 12}[kind]
    ids = (ctypes.c_uint32 * 3)(number - 1)
    return _libc.syscall(BPF_CALL, get_next_id, ids, ctypes.sizeof(ids)) == 0 and ids[1] == number


def cpu_ns(pid):
    """In user space, and in BPF programs while time_bpf_programs() lasts."""
    user = sum(int(text.split()[0]) for p in family(pid) for text in _texts(p, "task/*/schedstat"))
    return user, sum(fields["run_time_ns"] for fields in bpf_objects(pid, "prog").values())


def resident_mib(pid):
    """The process's own, and what its children do not share with it."""

    def kib(process, fields):
        text = "".join(_texts(process, "smaps_rollup"))
        return sum(map(int, re.findall(rf"^(?:{fields}):\s+(\d+)", text, re.M)))

    return (kib(pid, "Rss") + sum(kib(p, r"Private_\w+") for p in family(pid)[1:])) / 1024


def maps_mib(pid):
    """Linux 6.1 leaves the ring's pages out of its own count."""
    ring = 27
    return sum(
        max(fields["memlock"], fields["max_entries"] * (fields["map_type"] == ring))
        for fields in bpf_objects(pid, "map").values()
    ) / (1 << 20)
