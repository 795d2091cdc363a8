"""What only the asyncio client has: calls at the same time, cancellation and back-pressure."""

import asyncio
import functools
import gc
import itertools
import os
import time
from contextlib import aclosing, asynccontextmanager, suppress

import numpy as np
import pytest

import znear
from conftest import BIN, framed
from test_python_connection import frozen
from znear import Ball, Filter, aio


def on_a_loop(test):
    """Also fails if the loop would have logged anything, such as an exception that no one took."""

    async def watched(fixtures):
        logged = []
        asyncio.get_running_loop().set_exception_handler(lambda _, context: logged.append(context))
        await asyncio.wait_for(test(**fixtures), 120)
        assert logged == []

    return functools.wraps(test)(lambda **fixtures: asyncio.run(watched(fixtures)))


async def make_line(client, size=100):
    index = await client.index("line").create(1, fields={"n": int})
    await index.load(np.arange(size)[:, None])
    return index


async def outcomes(*calls):
    return await asyncio.gather(*calls, return_exceptions=True)


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def until(condition):
    while not condition():
        await asyncio.sleep(0.002)


class Peer:
    """The server's end of one connection, past its hello."""

    def __init__(self, pb, reader, writer):
        self.pb, self.reader, self.writer = pb, reader, writer

    async def request(self):
        size, shift, byte = 0, 0, 128
        while byte >= 128:
            [byte] = await self.reader.readexactly(1)
            size, shift = size | (byte & 127) << shift, shift + 7
        return self.pb.Request.FromString(await self.reader.readexactly(size))

    def reply(self, request, **result):
        self.writer.write(framed(self.pb.Reply(id=request.id, **result).SerializeToString()))


@asynccontextmanager
async def mock_server(pb, greets=lambda: True):
    """Its address, and a queue of its connections."""
    peers, writers = asyncio.Queue(), []

    async def greet(reader, writer):
        peer = Peer(pb, reader, writer)
        writers.append(writer)
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            hello = await peer.request()
            if greets():
                peer.reply(hello, welcome={})
                peers.put_nowait(peer)
            else:
                writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as listener:
        try:
            yield f"127.0.0.1:{listener.sockets[0].getsockname()[1]}", peers
        finally:
            for writer in writers:
                writer.close()


# ---- Calls at the same time ----


@on_a_loop
async def test_tasks_share_one_connection_and_fail_one_by_one(web_server, web):
    async def move_and_find(number):
        await line.update(number, [1000 + number], {"n": "text" if number % 7 == 0 else number})
        found = await line.nearest([1000 + number], 1, where=Filter("n >= $1", number), select=["n"])
        return found.ids.item(), found.fields["n"].item()

    async with aio.connect(web_server.address) as client:
        line = await make_line(client, 1000)
        before = web.metrics()
        results = await outcomes(*map(move_and_find, range(1000)))
        after = web.metrics()
    for number, result in enumerate(results):
        assert isinstance(result, znear.Invalid) if number % 7 == 0 else result == (number, number)
    [hellos] = [key for key in after if key.startswith('znear_requests_total{operation="hello"')]
    assert after[hellos] == before[hellos]


@on_a_loop
async def test_the_calls_of_one_turn_go_in_their_order_and_differ_only_in_their_values(pb):
    async with mock_server(pb) as (address, peers), aio.connect(address) as client:
        peer, vans = await peers.get(), client.index("vans")
        calls = asyncio.gather(*(vans.update(f"van-{at}", (at, 0), {"n": at}, ttl=9) for at in range(50)))
        peer.reply(await peer.request(), indexes={"indexes": [{"config": {"metric": "GEO"}}]})
        for at in range(50):
            request = await peer.request()
            row = {
                "text_ids": [f"van-{at}"],
                "points": {"lat": [at], "lon": [0]},
                "columns": [{"name": "n", "ints": [at]}],
            }
            write = {"changes": [{"action": "UPDATE", "ttl_ms": 9000, **row}]}
            assert request == pb.Request(id=request.id, index="vans", write=write)
            peer.reply(request, written={"missing_rows": [0]} if at == 7 else {"applied": 1})
        assert [(each.applied, len(each.missing)) for each in await calls] == [(at != 7, at == 7) for at in range(50)]


@on_a_loop
async def test_a_time_out_ends_only_its_own_call(pb):
    async with mock_server(pb) as (address, peers), aio.connect(address, timeout=0.5) as client:
        peer = await peers.get()
        ignored = asyncio.create_task(outcomes(client.ping(), client.index("a").drop()))
        late = [await peer.request(), await peer.request()]
        while not ignored.done():
            ping = asyncio.create_task(client.ping())
            peer.reply(await peer.request(), done={})
            await ping
            await asyncio.sleep(0.01)
        assert [type(error) for error in ignored.result()] == [znear.Timeout, znear.OutcomeUnknown]
        listing = asyncio.create_task(client.list())
        for request in late:
            peer.reply(request, done={})
        peer.reply(await peer.request(), indexes={})
        assert await listing == [] and peers.empty()


@on_a_loop
async def test_a_silent_server_is_left_though_every_call_is_cancelled_in_time(start):
    first, second = start("--memory-only"), start("--memory-only")
    second.run("create", "second", "--dim", 1)
    async with aio.connect(f"{first.address},{second.address}", timeout=0.3) as client:
        with frozen(first):
            listed = None
            while listed is None:
                with suppress(asyncio.TimeoutError):
                    listed = await asyncio.wait_for(client.list(), 0.02)
        assert [info.name for info in listed] == ["second"]


@on_a_loop
async def test_a_loop_that_was_kept_busy_takes_the_replies_that_came_meanwhile(server):
    async with aio.connect(server.address) as patient, aio.connect(server.address, timeout=0.5) as client:
        await make_line(patient)
        line = client.index("line")
        await line.info()
        with frozen(server):
            deleting = asyncio.create_task(line.delete(1))
            await turns(9)
        server.run("info", "line")
        time.sleep(0.7)
        client._connection._socket._check_deadlines()  # Some loops run their timers before they look for input.
        assert (await deleting).applied == 1


# ---- Lost connections ----


@on_a_loop
async def test_a_node_that_is_not_ready_is_left_once_it_has_answered_every_call(pb):
    async with mock_server(pb) as (address, peers), aio.connect(address) as client:
        old = await peers.get()
        drops = asyncio.gather(client.index("a").drop(), client.index("b").drop())
        refused, slow = await old.request(), await old.request()
        old.reply(refused, error={"code": "UNAVAILABLE", "not_ready": True})
        new = await peers.get()
        again = await new.request()
        new.reply(again, done={})
        old.reply(slow, done={})
        assert await drops == [None, None] and again.index == "a"
        with pytest.raises((ConnectionError, asyncio.IncompleteReadError)):
            await old.request()


@on_a_loop
async def test_many_tasks_reconnect_as_one(pb):
    attempts, refusals = [], 4

    def greets():
        attempts.append(asyncio.get_running_loop().time())
        return not 1 < len(attempts) <= 1 + refusals

    async with mock_server(pb, greets) as (address, peers), aio.connect(address) as client:
        (await peers.get()).writer.close()
        pings = [asyncio.create_task(client.ping()) for _ in range(200)]
        await until(lambda: len(attempts) > 1)
        for cancelled in pings[:100]:  # One of them has begun the attempt that all wait for.
            cancelled.cancel()
        peer = await peers.get()
        for _ in range(100):
            peer.reply(await peer.request(), done={})
        await asyncio.gather(*pings[100:])
    assert len(attempts) == 2 + refusals and attempts[-1] - attempts[1] >= 0.005 * (2**refusals - 1)


@on_a_loop
async def test_no_write_is_sent_twice_or_lost_however_the_connection_is_cut(server):
    cuts = itertools.cycle([4000, 37, 900, 15000])  # bytes; some end within a frame

    async def pipe(source, sink, most):
        with suppress(ConnectionError):
            while most > 0 and (piece := await source.read(min(most, 500))):
                sink.write(piece)
                most -= len(piece)
                await asyncio.sleep(0)
        sink.close()

    async def relay(reader, writer):
        answers, requests = await asyncio.open_connection("127.0.0.1", server.port)
        relays.append(asyncio.gather(pipe(reader, requests, next(cuts)), pipe(answers, writer, 6000)))

    async def work(task):
        for number in range(task, 1000, 50):
            try:
                await line.put(None, [500], {"n": number})
                acknowledged.add(number)
            except znear.OutcomeUnknown:
                unknown.add(number)
            assert (await line.nearest([task], 1)).ids == [task]

    acknowledged, unknown, relays = set(), set(), []
    async with aio.connect(server.address) as direct, await asyncio.start_server(relay, "127.0.0.1", 0) as proxy:
        stored = await make_line(direct)
        async with aio.connect(f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}") as client:
            line = client.index("line")
            await asyncio.gather(*map(work, range(50)))
        await asyncio.gather(*relays)
        numbers = (await stored.range(where="n >= 0", select=["n"])).fields["n"].tolist()
    assert len(numbers) == len(set(numbers)) and acknowledged <= set(numbers) <= acknowledged | unknown
    assert acknowledged and unknown


@on_a_loop
async def test_closing_ends_what_is_under_way(server):
    client = await aio.connect(server.address)
    line = await make_line(client)
    stream, watch = await line.stream([0]), await line.watch(Ball([-9], 1))
    assert (await anext(watch)).kind == "synced"
    with frozen(server):
        calls = outcomes(line.count(), line.delete(1), anext(watch), everything(stream))
        waiting = asyncio.create_task(calls)
        await turns(9)
        await client.close()
        assert [type(error) for error in await waiting] == [znear.Invalid, znear.OutcomeUnknown, *[znear.Invalid] * 2]


# ---- Back-pressure and cancellation ----


async def everything(stream):
    return [item async for item in stream]


@on_a_loop
async def test_writes_wait_for_room_and_one_that_is_given_up_meanwhile_is_never_sent(server):
    async with aio.connect(server.address) as client:
        line, rows = await make_line(client), 1 << 16
        await line.info()
        points = np.zeros((rows, 1))
        with frozen(server):
            puts = [asyncio.create_task(line.put(None, points, {"n": at})) for at in range(40)]
            await turns(9)
            assert sum(map(len, client._connection._socket._unsent)) < 2 << 20  # Each has 1 MiB.
            for put in puts:
                put.cancel()
            await outcomes(*puts)
            points += 1  # The one that is half sent must not see this.
        sent = await line.count(where="n >= 0") / rows
        assert sent in range(1, 30) and await line.count(Ball([0], 0), where=Filter("n < $1", sent)) == sent * rows


@on_a_loop
async def test_any_call_may_be_cancelled_at_any_turn_and_leaves_nothing(server, tmp_path):
    async def streamed():
        async with line.stream([0]) as rows:
            await everything(rows)

    async def watched():
        async with line.watch() as events:
            await anext(events)

    async def connected():
        async with aio.connect(server.address) as other:
            await other.ping()

    async with aio.connect(server.address) as client:
        line = await make_line(client)
        gc.collect()
        files = len(os.listdir("/proc/self/fd"))
        streams = [await line.stream([0]) for _ in range(255)]  # One that leaks would take the last place.
        for call in [
            lambda: line.update(1, [1]),
            lambda: line.nearest(np.zeros((3000, 1)), 1),
            lambda: line.within([[0]], 99),
            streamed,
            lambda: line.load(np.arange(100)[:, None], replace=True),
            lambda: client.backup(tmp_path / "copy"),
            watched,
            connected,
        ]:
            for count in itertools.count():
                task = asyncio.create_task(call())
                for _ in range(count):
                    await asyncio.sleep(count // 20 * 1e-4)
                if not task.cancel():
                    break
                with suppress(asyncio.CancelledError):
                    await task
                assert [row.id async for row in line.stream([42], limit=1)] == [42]
            assert task.exception() is None and count > 1
        assert len(client._connection._socket._calls) == len(streams)
        await until(lambda: len(os.listdir("/proc/self/fd")) <= files)
        assert [info.points for info in await client.list()] == [100] and not list(tmp_path.glob("copy.*"))


@on_a_loop
async def test_a_wait_for_the_next_row_or_event_may_be_cancelled_and_loses_none(server):
    async def hastily(iterator, count):
        items, patience = [], itertools.cycle(range(7))
        while len(items) < count:
            task = asyncio.ensure_future(anext(iterator))
            await turns(next(patience))
            task.cancel()
            with suppress(asyncio.CancelledError):
                items.append(await task)
        return [item.id for item in items]

    async with aio.connect(server.address) as client:
        line = await make_line(client, 700)
        async with line.stream([0]) as rows, line.watch(Ball([-50], 9)) as events:
            assert await hastily(rows, 700) == list(range(700))
            moves = asyncio.gather(*(line.update(id, [-50]) for id in range(300)))
            assert await hastily(events, 301) == [None, *range(300)]
            await moves


# ---- Streams and watches ----


@on_a_loop
async def test_a_stream_opens_when_it_is_awaited_entered_or_read_and_ends_however_it_is_left(server):
    async with aio.connect(server.address) as client:
        line = await make_line(client)
        awaited, lazy = await line.stream([0]), line.stream([0])
        async with line.export() as entered:
            await line.delete(0)
            assert (await anext(awaited)).id == 0 and len(await anext(entered)) == 100 and (await anext(lazy)).id == 1
        assert await everything(entered) == []
        for _ in range(300):  # more than may be open
            async for _ in line.stream([0]):
                break
        async with aclosing(lazy):
            with frozen(server):
                reader = asyncio.create_task(everything(lazy))
                await turns(3)
                with pytest.raises(znear.Invalid, match="another task"):
                    await anext(lazy)
        assert len(await reader) == 31
        with pytest.raises(znear.Invalid, match="unknown"):
            await everything(line.stream([0], where="unknown = 1"))


@on_a_loop
async def test_watches_are_added_removed_and_closed_while_a_task_waits(server):
    async def read():
        async for part in watcher:
            parts.put_nowait((part.watch, [event.id for event in part.events]))

    async with aio.connect(server.address, timeout=1000) as client, client.watcher() as watcher:
        line, parts = await make_line(client), asyncio.Queue()
        await watcher.add("a", line, Ball([1], 0))
        reader = asyncio.create_task(read())
        assert await parts.get() == ("a", [1])
        await watcher.add("b", line, Ball([2], 0))
        assert await asyncio.wait_for(parts.get(), 4) == ("b", [2])  # A ping would wake the reader after 5 s.
        assert await watcher.remove("a") and await watcher.remove("b")
        await asyncio.wait_for(reader, 4)

        events = await line.watch(Ball([3], 0))
        reader = asyncio.create_task(everything(events))
        await turns(3)
        await events.close()
        assert [event.kind for event in await reader] == ["enter", "synced"]


@on_a_loop
async def test_a_watch_that_is_not_read_holds_back_the_server(pb):
    async with mock_server(pb) as (address, peers), aio.connect(address) as client, client.watcher() as watcher:
        calls, watches = await peers.get(), await peers.get()
        adding = asyncio.create_task(watcher.add("a", client.index("a")))
        calls.reply(await calls.request(), indexes={"indexes": [{}]})
        await adding
        assert await watcher.next(0) is None
        watch, sent = await watches.request(), 0
        while watches.writer.transport.get_write_buffer_size() < 1 << 20:
            rows = {"text_ids": [f"{sent:<60000}"]}
            watches.reply(watch, more=True, events={"kinds": ["ENTER"], "rows": rows, "synced": sent == 0})
            await turns(3)
            sent += 1
            assert sent < 2000
        assert [int((await watcher.next()).events[0].id.strip()) for _ in range(sent)] == list(range(sent))


# ---- A client's life ----


def test_a_client_connects_at_its_first_call_and_serves_one_loop_at_a_time(server):
    client = aio.connect(server.address)
    asyncio.run(make_line(client))
    loop = asyncio.new_event_loop()
    assert loop.run_until_complete(client.index("line").count()) == 100
    with pytest.raises(znear.Invalid, match="another event loop"):
        asyncio.run(client.ping())
    loop.run_until_complete(client.close())
    loop.close()


@on_a_loop
async def test_a_client_that_is_dropped_closes_its_connection(pb):
    async with mock_server(pb) as (address, peers):
        await aio.connect(address)
        with pytest.raises((ConnectionError, asyncio.IncompleteReadError)):
            await (await peers.get()).request()


@on_a_loop
async def test_a_local_server_keeps_its_folder_from_one_client_to_the_next(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(BIN))
    first = aio.local(tmp_path / "data")
    await make_line(first)
    closing = asyncio.create_task(first.close())
    await turns(1)
    async with aio.local(tmp_path / "data") as second:
        assert await second.index("line").count() == 100
    await closing
