"""The blocking client's tests, run on the asyncio client: each call goes to a loop in place of a blocking socket."""

import asyncio
import os

import pytest

import test_python
import test_python_connection
import test_python_local
import test_watches
import znear
from znear.transport.event_loop import LoopConnection

# These are about threads, signals or the command. The slow ones run only with ZNEAR_LONG=1.
NOT_HERE = "interrupt threads connect_waits failed_search command outlives_its_thread killed_though every_client path"
SLOW = "row_limit passes_a_frame reports_how_far cheap_queries every_timeout many_watches backup whole_write a_time_out"
LEFT_OUT = NOT_HERE.split() + ([] if os.environ.get("ZNEAR_LONG") else SLOW.split())

for module in test_python, test_python_connection, test_python_local, test_watches:
    for name, value in vars(module).items():
        if not name.startswith(("_", "pytestmark")) and not any(word in name for word in LEFT_OUT):
            globals()[name] = value


@pytest.fixture(autouse=True)
def on_a_loop(monkeypatch):
    loop, logged = asyncio.new_event_loop(), []
    loop.set_exception_handler(lambda _, context: logged.append(context))
    monkeypatch.setattr(znear.blocking, "run", loop.run_until_complete)
    monkeypatch.setattr(znear.client, "BlockingConnection", LoopConnection)
    yield
    loop.run_until_complete(asyncio.sleep(0))
    loop.close()
    assert logged == []
