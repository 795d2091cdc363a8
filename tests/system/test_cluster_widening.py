"""A field widens in every shard or in none, whatever is written at that moment."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import znear
from cluster_support import ROUNDS, needs_nats, running_cluster, running_nats

pytestmark = needs_nats

WIDE = (1 << 53) + 1


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    """One for each node of two shards."""
    folder = tmp_path_factory.mktemp("widening")
    with running_nats(folder, 1) as nats, running_cluster(folder, nats, 2) as cluster:
        first, second = cluster.fill(1).nodes
        with znear.connect(first.address) as one, znear.connect(second.address) as other:
            yield one, other


def put_soon(index, ids, values, delay):
    """Whether the write was taken. The only other outcome allowed is that it is refused whole."""
    time.sleep(delay)
    try:
        return index.put(ids, np.zeros((len(ids), 1)), {"n": values}).applied == len(ids)
    except znear.Invalid:
        return False


@pytest.mark.parametrize("is_declared", [True, False], ids=["an int field", "a new field"])
def test_of_a_wide_int_and_a_double_that_race_one_is_refused(clients, is_declared):
    chance, name = random.Random(1), f"raced-{is_declared}"
    with ThreadPoolExecutor(2) as pool:
        for _ in range(25 + 100 * ROUNDS):
            index = clients[0].index(name).create(1)
            if is_declared:
                index.put([0], [[0]], {"n": [0]})
            began = time.monotonic()
            writers = [client.index(name) for client in chance.sample(clients, 2)]
            assert all(writer.info().points == is_declared for writer in writers)
            span = 2 * (time.monotonic() - began)  # about as long as a widening takes

            ints = [1, 1]
            ints[chance.randrange(2)] = chance.choice([WIDE, -WIDE])
            wide = pool.submit(put_soon, writers[0], [1, 4], ints, chance.random() * span)  # in both shards
            double = pool.submit(put_soon, writers[1], [2, 5], [0.5, 0.5], 0)
            assert wide.result() != double.result()

            for writer in writers:
                rows = writer.get([1, 4] if wide.result() else [2, 5])
                assert writer.count() == 2 + is_declared and list(rows.fields) == ["n"]
                assert rows.fields["n"].tolist() == (ints if wide.result() else [0.5, 0.5])
            index.drop()


def test_fields_widen_under_a_stream_of_wide_ints_to_another_field(clients):
    names = [f"n{number}" for number in range(8)]
    index = clients[0].index("busy").create(1)
    index.put([0], [[0]], {name: [0] for name in names})

    def widen():
        for name in names:
            index.update([0], fields={name: [0.5]})

    with ThreadPoolExecutor(1) as pool:
        widening, turn = pool.submit(widen), 0
        while not widening.done():
            turn += 1
            assert clients[1].index("busy").put([1, 4], [[0], [0]], {"time": [WIDE + turn] * 2}).applied == 2
        widening.result()
    assert [index.sum(name) for name in names] == [0.5] * 8 and index.min("time") == WIDE + turn
