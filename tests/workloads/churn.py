"""churn.py NAME_LENGTH: compiles and runs one new function after another, each with a new name."""

import itertools
import os
import sys


def run_new_function(number, name_length):
    name = f"f{os.getpid()}_{number}_".ljust(name_length, "x")
    exec(compile(f"def {name}():\n    sum(range(30000))\n{name}()", f"{name}.py", "exec"), {})


if __name__ == "__main__":
    print(os.getpid(), flush=True)
    for number in itertools.count():
        run_new_function(number, int(sys.argv[1]))
