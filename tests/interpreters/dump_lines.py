"""Write each line table of this Python's standard library, with CPython's own reading of it."""

import array
import dis
import pathlib
import struct
import sys
import sysconfig
import warnings
from importlib.machinery import SourceFileLoader

FORMAT = (sys.version_info >= (3, 10)) + (sys.version_info >= (3, 11))


def ranges(code):
    if FORMAT:
        return code.co_lines()
    size = len(code.co_code)
    # The table can go on past the end, for code that was optimised away.
    starts = [(start, line) for start, line in dis.findlinestarts(code) if start < size]
    ends = [start for start, _ in starts[1:]] + [size]
    return [(start, ends[n], line) for n, (start, line) in enumerate(starts)]


def dump(code, out):
    table = code.co_linetable if FORMAT else code.co_lnotab
    lines = array.array("i")
    for start, end, line in ranges(code):
        lines.extend([max(line or 0, 0)] * ((end - start) // 2))
    out.write(struct.pack("4i", FORMAT, code.co_firstlineno, len(table), len(lines)))
    out.write(table + lines.tobytes())
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            dump(constant, out)


warnings.simplefilter("ignore")
for path in pathlib.Path(sysconfig.get_path("stdlib")).rglob("*.py"):
    if "site-packages" in path.parts:
        continue
    try:
        module = SourceFileLoader("module", str(path)).get_code("module")
    except (SyntaxError, ValueError):
        continue  # test data that is meant not to compile
    dump(module, sys.stdout.buffer)
