"""What the pytest suites share. docs/development.md shows how to use it."""

from .folded import Frame, Stack, parse_folded
from .paths import BINARY, BUILD, CACHE, ROOT, WORKLOADS
from .pythons import FIRST_PATCHES, VERSIONS, Python, debug_python, python, python_with
from .tools import npm_package, tool

__all__ = [
    "BINARY",
    "BUILD",
    "CACHE",
    "FIRST_PATCHES",
    "ROOT",
    "VERSIONS",
    "WORKLOADS",
    "Frame",
    "Python",
    "Stack",
    "debug_python",
    "npm_package",
    "parse_folded",
    "python",
    "python_with",
    "tool",
]
