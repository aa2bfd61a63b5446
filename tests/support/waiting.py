"""What the tests of waiting share."""

from pathlib import Path

from .live import wait_for


def thread_states(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return [(task / "stat").read_text().rpartition(")")[2].split()[0] for task in tasks]


def start_stuck(lab, interpreter):
    return settle(lab.workload(interpreter, "stuck.py"))


def settle(target):
    """Returns once every thread has been asleep for two looks with no switch between them."""
    looks = [None]

    def settled():
        tasks = Path(f"/proc/{target.pid}/task").iterdir()
        looks.append([(task / "schedstat").read_text() for task in tasks])
        return set(thread_states(target.pid)) == {"S"} and looks[-1] == looks[-2]

    wait_for(settled, "the threads to block")
    return target
