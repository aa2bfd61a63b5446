"""An event loop with one task that blocks it, one that computes and some that only await."""

import asyncio
import sys
import time


def legacy_call():
    time.sleep(0.03)


async def careless():
    while True:
        legacy_call()
        await asyncio.sleep(0.03)


async def crunch():
    while True:
        sum(range(200000))
        await asyncio.sleep(0.01)


async def innermost():
    await asyncio.Event().wait()


async def fetch():
    await innermost()


async def main():
    def start(coroutine, name):
        task = asyncio.ensure_future(coroutine)
        if sys.version_info >= (3, 8):
            task.set_name(name)
        return task

    others = [start(careless(), "careless one"), asyncio.ensure_future(crunch())]
    fetcher = start(fetch(), "fetcher")
    asyncio.get_running_loop().call_soon(lambda: print(len(others), flush=True))
    await fetcher


asyncio.run(main())
