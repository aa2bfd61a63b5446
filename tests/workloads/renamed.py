"""Spins under the title that it was started with, then under another, as a forked worker does."""

import ctypes
import pathlib

import spin

ARG_START_FIELD = 45

spin.outer(0.3)
stat = pathlib.Path("/proc/self/stat").read_text().rpartition(")")[2].split()
start, end = map(int, stat[ARG_START_FIELD : ARG_START_FIELD + 2])
ctypes.memmove(start, b"worker".ljust(end - start, b"\0"), end - start)
spin.outer(0.6)
