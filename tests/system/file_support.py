"""What the tests of files share: writing JSON Lines, and reading an index back."""

import json
import re


def lines(records, before=""):
    return "".join(f"{before}{json.dumps(record)}\n" for record in records)


def points(server, index="a"):
    rows = map(json.loads, server.run("export", index, "--format", "json").stdout.splitlines())
    return sorted(rows, key=lambda row: (len(row["id"]), row["id"]))


def values(server, index="a"):
    """Each point's coordinates and then its fields."""
    return [list(row.values())[1:] for row in points(server, index)]


def coordinates(server, index="a"):
    return [[value for key, value in row.items() if re.fullmatch(r"x\d+", key)] for row in points(server, index)]


def fields(server, index="a"):
    return server.rows("info", index)[0]["fields"]
