"""Tasks that reach park() through each of CPython's own awaitables."""

import asyncio


async def park():
    await asyncio.Future()


async def stream():
    yield await park()


async def linger():
    try:
        yield
    finally:
        await park()


class Awaitable:
    def __await__(self):
        return park().__await__()


async def iterate():
    async for _ in stream():
        pass


async def take_one():
    await anext(stream(), None)  # noqa: F821


async def close():
    generator = linger()
    await generator.asend(None)
    await generator.aclose()


async def delegate():
    await Awaitable()


async def main():
    functions = (iterate, take_one, close, delegate)
    tasks = [asyncio.create_task(function(), name=function.__name__) for function in functions]
    asyncio.get_running_loop().call_soon(lambda: print(flush=True))
    await asyncio.gather(*tasks)


asyncio.run(main())
