"""Cases that time the HTTP port against the binary one."""

import http.client
import re
import threading
from contextlib import closing
from typing import Any, Iterator

from report import Context, Row
from servers import Znear
from wire_cases import places, race, rate_row, require_agreement


def http_port(znear: Znear) -> int:
    found = re.search(r" at http://\S+:(\d+)/", (znear.folder / "messages").read_text())
    assert found is not None
    return int(found[1])


def measure_while_watched(znear: Znear, **settings: object) -> Any:
    """Ten times a second: a scrape, and a sample of the index such as the explorer draws."""
    done = threading.Event()

    def watch() -> None:
        with closing(http.client.HTTPConnection("127.0.0.1", http_port(znear), timeout=60)) as connection:
            while not done.wait(0.1):
                for target in "/metrics", "/v1/indexes/places/range?sample=20000&select=point":
                    connection.request("GET", target)
                    connection.getresponse().read()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        return znear.measure("nearest", **settings)
    finally:
        done.set()
        watcher.join()


def json_api(context: Context) -> Iterator[Row]:
    data = places(context)
    with Znear(context.folder, data, "--memory-only", "--http", "127.0.0.1:0") as znear:
        znear.load()
        ours, watched, theirs = race(
            lambda: znear.measure("nearest", connections=32, depth=1, server="http", port=http_port(znear)),
            lambda: measure_while_watched(znear, connections=32, depth=1),
            lambda: znear.measure("nearest", connections=32, depth=1),
        )
        require_agreement(ours, theirs, 0)
        yield rate_row(data, "k=10, 32 x 1, JSON", "znear, binary", ours, theirs)
        yield rate_row(data, "binary, watched", "znear, unwatched", watched, theirs)
