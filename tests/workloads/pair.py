"""Two busy threads with names of their own. Prints their ids."""

import hashlib
import queue
import threading

ids = queue.Queue()


def work(name):
    with open("/proc/thread-self/comm", "w") as comm:
        comm.write(name)
    ids.put(threading.get_native_id())
    block = bytes(1 << 20)
    while True:
        hashlib.sha256(block)


def north():
    work("north pole")


def south():
    work("south")


started = []
for target in (north, south):
    threading.Thread(target=target).start()
    started.append(ids.get())
print(*started, flush=True)
