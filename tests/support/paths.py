"""Where things are, and the kind of machine that this is."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("PYBPFPROF_BUILD", "build")
BINARY = BUILD / "pybpfprof"
WORKLOADS = ROOT / "tests/workloads"
CACHE = Path(os.environ.get("PYBPFPROF_CACHE") or Path.home() / ".cache/pybpfprof")

IN_CI = bool(os.environ.get("CI"))
IN_GUEST = bool(os.environ.get("PYBPFPROF_GUEST"))


def package_list(name):
    lines = (ROOT / f"tests/packages/{name}.txt").read_text().splitlines()
    return [package for line in lines for package in line.partition("#")[0].split()]
