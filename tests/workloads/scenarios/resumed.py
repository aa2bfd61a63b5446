"""Generators and coroutines, whose frames outlive the callers that resume them."""

import asyncio


def well():
    while True:
        try:
            yield sum(range(9000))  # hot
        except KeyError:
            sum(range(9000))  # hot


def pipe():
    yield from well()


water = pipe()
next(water)


def draw():
    next(water)


def pour():
    water.send(None)


def poison():
    water.throw(KeyError())


async def fetch():
    await asyncio.sleep(0)
    sum(range(9000))  # hot


async def page():
    await fetch()


async def image():
    await fetch()


async def site():
    await asyncio.gather(page(), image())


loop = None


def step():
    global loop
    loop = loop or asyncio.new_event_loop()
    draw()
    pour()
    poison()
    loop.run_until_complete(site())
