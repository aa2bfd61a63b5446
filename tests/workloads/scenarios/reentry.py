"""C calls back into Python from different callers, at the same place on the C stack."""

import functools


def weigh(item, _=None):
    return sum(range(3000))  # hot


class Parcel:
    def __lt__(self, other):
        return weigh(self) < weigh(other)


def by_key():
    sorted(range(3), key=weigh)


def by_comparison():
    sorted([Parcel(), Parcel(), Parcel()])


def by_map():
    list(map(lambda item: max(range(2), key=weigh), range(2)))


def by_reduce():
    functools.reduce(weigh, range(4))


def step():
    for way in (by_key, by_comparison, by_map, by_reduce):
        way()
