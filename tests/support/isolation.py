"""Moves the test run into a pid namespace of its own, where -a finds only what tests start."""

import ctypes
import os
import signal
import sys

from .paths import IN_GUEST

CLONE_NEWNS, CLONE_NEWPID = 0x20000, 0x20000000
MS_REC, MS_SLAVE = 0x4000, 0x80000
PR_SET_PDEATHSIG = 1

_libc = ctypes.CDLL(None, use_errno=True)
# A guest holds nothing else, and is the one place to test the initial pid namespace.
_entered = IN_GUEST


def _call(function, *arguments):
    if getattr(_libc, function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function} failed while making a pid namespace")


def _continue_in_child():
    """Only the child returns. The parent reaps orphans, then ends as the child did."""
    child = os.fork()
    if not child:
        _call("prctl", PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        pid, status = os.wait()
        if pid == child:
            os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 1)


def enter():
    """Returns as pid 2. When that process ends, the kernel ends all that the tests left."""
    global _entered
    if _entered:
        return
    sys.stdout.flush()
    _call("unshare", CLONE_NEWPID | CLONE_NEWNS)
    _continue_in_child()
    _call("mount", None, b"/", None, ctypes.c_ulong(MS_REC | MS_SLAVE), None)
    _call("mount", b"proc", b"/proc", b"proc", ctypes.c_ulong(0), None)
    _continue_in_child()
    _entered = True


def entered():
    return _entered
