"""For each line of input, "LABEL PATH", loads that library in place of the last, and runs it.

It prints the address of the library's run(), and calls it from a function named LABEL.
A line that is only a label unloads the library and waits.
"""

import _ctypes
import ctypes
import select
import sys

print("ready", flush=True)
for line in iter(sys.stdin.readline, ""):
    label, *path = line.split()
    if not path:
        print("idle", flush=True)
        continue
    library = ctypes.CDLL(path[0])
    scope = {}
    exec(f"def {label}(run): run()", scope)
    print(ctypes.cast(library.run, ctypes.c_void_p).value, flush=True)
    while not select.select([sys.stdin], [], [], 0)[0]:
        scope[label](library.run)
    _ctypes.dlclose(library._handle)
