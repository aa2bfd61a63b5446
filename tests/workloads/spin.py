"""spin.py [CPU_SECONDS [EXIT_STATUS]]: the simplest busy program. Prints its pid when ready."""

import os
import sys
import time


def inner():
    sum(range(100000))  # hot


def outer(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        inner()


if __name__ == "__main__":
    print(os.getpid(), flush=True)
    outer(float(sys.argv[1]) if len(sys.argv) > 1 else 3600)
    sys.exit(int(sys.argv[2]) if len(sys.argv) > 2 else 0)
