"""Lists take turns, and one that hangs holds up no other."""

import asyncio

from webhook.cluster import lanes
from webhook.cluster.lanes import Lanes


async def ask(queues, kind, answer, asked):
    async with queues.turn(kind):
        asked.append(kind)
        await answer.wait()


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.001)


def test_essential_kinds_go_first_and_a_hanging_list_gives_up_its_place(monkeypatch):
    monkeypatch.setattr(lanes, "PATIENCE_SECONDS", 0.01)
    essential, others = [f"Essential{n}" for n in range(20)], [f"Other{n}" for n in range(40)]

    async def run():
        queues, never, asked = Lanes(essential.__contains__), asyncio.Event(), []
        tasks = [
            asyncio.create_task(ask(queues, kind, never, asked))
            for kind in (essential[0], *others, *essential[1:])
        ]
        await until(lambda: len(asked) == len(tasks))
        return asked

    assert asyncio.run(run())[:20] == essential


def test_only_a_few_of_the_kinds_that_hung_last_time_are_asked_for_at_once(monkeypatch):
    monkeypatch.setattr(lanes, "PATIENCE_SECONDS", 0.001)
    monkeypatch.setattr(lanes, "SILENT_SECONDS", 0.02)
    hanging = [f"Hanging{n}" for n in range(10)]

    async def run():
        silent, never, at_once, asked = [], asyncio.Event(), asyncio.Event(), []
        queues = Lanes(lambda kind: False, lambda kind, seconds: silent.append(kind))
        at_once.set()
        for _ in range(2):
            asked.clear()
            silent.clear()
            tasks = [asyncio.create_task(ask(queues, kind, never, asked)) for kind in hanging]
            await asyncio.create_task(ask(queues, "Healthy", at_once, []))
            await until(lambda: len(silent) == len(asked))
            yield len(asked)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def counts():
        return [count async for count in run()]

    assert asyncio.run(counts()) == [10, 4]
