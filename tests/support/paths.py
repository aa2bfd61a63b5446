"""Where things are, and the kind of machine that this is."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("PYBPFPROF_BUILD", "build")
BINARY = BUILD / "pybpfprof"
WORKLOADS = ROOT / "tests/workloads"
CACHE = Path(os.environ.get("PYBPFPROF_CACHE") or Path.home() / ".cache/pybpfprof")

IN_CI = bool(os.environ.get("CI"))
# Not a variable, which could be set by mistake: guest-only tests reconfigure the machine.
IN_GUEST = "pybpfprof.guest=1" in Path("/proc/cmdline").read_text().split()
# The one folder that a guest can write and its host can read.
GUEST_EXCHANGE = Path("/run/exchange")


def package_list(name):
    lines = (ROOT / f"tests/packages/{name}.txt").read_text().splitlines()
    return [package for line in lines for package in line.partition("#")[0].split()]
