"""What a benchmark case is given, and what it yields."""

from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from datasets import Dataset


@dataclass
class Context:
    folder: Path  # scratch space
    given: Optional[Dataset]  # from --data, in place of the usual sets


@dataclass
class Row:
    data: str
    work: str
    peer: str
    ours: float
    theirs: float
    unit: str  # more is better if it ends in "/s" or "found", and otherwise less

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs if self.unit.endswith(("/s", "found")) else self.theirs / self.ours
