"""agent_worker.py TAKE_FD GIVE_FD TURNS: runs new code only while it holds a token from a pipe."""

import itertools
import os
import sys
import time

from churn import run_new_function

TURN_SECONDS, REST_SECONDS = 0.05, 1

take, give, turns = map(int, sys.argv[1:])
numbers = itertools.count()
print(os.getpid(), flush=True)
for _ in range(turns):
    token = os.read(take, 1)
    end = time.monotonic() + TURN_SECONDS
    while time.monotonic() < end:
        run_new_function(next(numbers), 20)
    os.write(give, token)
    # Or it would take its own token back.
    time.sleep(REST_SECONDS)
