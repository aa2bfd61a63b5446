"""Python, C, Python, C: layers.py EXTENSION [FUNCTION[:NUMBER...] | +OPTION]..."""

import importlib.util
import os
import sys
import threading

spec = importlib.util.spec_from_file_location("sandwich", sys.argv[1])
sandwich = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sandwich)
ARGUMENTS = {"read_zeros": [os.open("/dev/zero", os.O_RDONLY)], "nap": [2]}
WORK = [
    (getattr(sandwich, name), [*map(int, numbers)] or ARGUMENTS.get(name, []))
    for name, *numbers in (word.split(":") for word in sys.argv[2:] if not word.startswith("+"))
]


def innermost():
    for function, arguments in WORK:
        function(*arguments)


def callback():
    innermost()


def catch():
    try:
        yield
    except KeyError:
        callback()
        yield


def delegate():
    yield from catch()


def throw():
    generator = delegate()
    next(generator)
    generator.throw(KeyError())


def outer():
    function = throw if "+throw" in sys.argv else callback
    while True:
        sandwich.call_back(function)


if "+worker" in sys.argv:
    sandwich.start_worker()
if "+rival" in sys.argv:
    threading.Thread(target=outer).start()
print("ready", flush=True)
outer()
