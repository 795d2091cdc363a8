"""Rows and plots as lines of JSON, so that plots can be drawn from separate runs."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Union

from plots import Panel, Plot
from report import Row

Result = Union[Row, Plot]


def to_json(case: str, result: Result) -> str:
    ratio = {"ratio": round(result.ratio, 3)} if isinstance(result, Row) else {}
    return json.dumps({"case": case, **asdict(result), **ratio})


def from_json(line: str) -> tuple[str, Result]:
    saved = json.loads(line)
    case = saved.pop("case")
    if "panels" in saved:
        return case, Plot(saved["name"], [Panel(**panel) for panel in saved["panels"]])
    del saved["ratio"]
    return case, Row(**saved)


def read(paths: list[Path]) -> dict[str, list[Result]]:
    """By case. If several files have a case, the last one counts."""
    results: dict[str, list[Result]] = {}
    for path in paths:
        in_file: dict[str, list[Result]] = {}
        for case, result in map(from_json, path.read_text().splitlines()):
            in_file.setdefault(case, []).append(result)
        results |= in_file
    return results
