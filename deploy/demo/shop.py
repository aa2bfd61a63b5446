"""A program for `make run` to profile. One line of find_duplicates is needlessly slow."""

import json
import sys
import time


def load_orders() -> "list[dict[str, int]]":
    orders = [{"id": number % 900, "cents": number * 7} for number in range(1000)]
    return list(json.loads(json.dumps(orders)))


def find_duplicates(orders: "list[dict[str, int]]") -> int:
    ids = [order["id"] for order in orders]
    repeats = 0
    for number in ids:
        repeats += ids.count(number) > 1
    return repeats


def total(orders: "list[dict[str, int]]") -> int:
    return sum(order["cents"] for order in orders)


def main(seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        orders = load_orders()
        find_duplicates(orders)
        total(orders)


if __name__ == "__main__":
    main(float(sys.argv[1]))
