"""Which columns of a table are its coordinates and its ids, by their names. `znear load` has the same rules."""

import itertools
import re
import string
from typing import Collection, Hashable, Sequence

from .errors import Invalid

Labels = Sequence[Hashable]

_LATITUDE = frozenset(["lat", "latitude"])
_LONGITUDE = frozenset(["lon", "lng", "long", "longitude"])
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_FIELD_PREFIX = "field."


def listed(labels: Labels) -> str:
    return ", ".join(map(repr, labels[:20])) + (", ..." if len(labels) > 20 else "") or "none"


def find(labels: Labels, name: Hashable) -> Hashable | None:
    """The label that is `name`, in its own letter case or else in any."""
    found = [label for label in labels if label == name]
    if not found and isinstance(name, str):
        found = [label for label in labels if isinstance(label, str) and label.lower() == name.lower()]
    if len(found) > 1:
        raise Invalid(f"the frame has two columns named {name!r}")
    return found[0] if found else None


def require(labels: Labels, name: Hashable) -> Hashable:
    found = find(labels, name)
    if found is None:
        raise Invalid(f"the frame has no column {name!r} (it has {listed(labels)})")
    return found


def _starts_word(previous: str, character: str, following: str) -> bool:
    """As in decimalLatitude and GPSLatitude."""
    return character.isupper() and (previous.islower() or following.islower())


def _other_words(label: Hashable, marks: frozenset[str]) -> list[str] | None:
    """The words of a name but for the first of `marks`, or None if it has none of those."""
    name = label if isinstance(label, str) else ""
    neighbours = zip(" " + name, name, name[1:] + " ")
    spaced = "".join(" " * _starts_word(previous, each, following) + each for previous, each, following in neighbours)
    words = re.findall(r"[^\W_]+", spaced.translate(_ASCII_LOWER))
    for at, word in enumerate(words):
        if word in marks:
            return words[:at] + words[at + 1 :]
    return None


def is_latitude(label: Hashable) -> bool:
    return _other_words(label, _LATITUDE) is not None


def is_longitude(label: Hashable) -> bool:
    return _other_words(label, _LONGITUDE) is not None


def _geo_pairs(labels: Labels) -> list[Labels]:
    pairs = itertools.product(filter(is_latitude, labels), filter(is_longitude, labels))
    return [(lat, lon) for lat, lon in pairs if _other_words(lat, _LATITUDE) == _other_words(lon, _LONGITUDE)]


def _axes(labels: Labels) -> Labels:
    for names in "xyz", (f"x{axis}" for axis in itertools.count()):
        if found := list(itertools.takewhile(bool, (find(labels, name) for name in names))):
            return found
    return []


def coordinates(labels: Labels, geo: bool | None) -> Labels:
    """Empty if no names say so. `geo` is None for an index that is yet to be made."""
    pairs = [] if geo is False else _geo_pairs(labels)
    bare = [pair for pair in pairs if not _other_words(pair[0], _LATITUDE)]
    if not bare and not geo and (axes := _axes(labels)):  # x and y do not say which is the latitude.
        return axes
    pairs = bare or pairs
    if len(pairs) > 1:
        choices = ", ".join(f"{lat}/{lon}" for lat, lon in pairs)
        raise Invalid(f"the frame has several pairs of coordinates: {choices}; choose one")
    return pairs[0] if pairs else []


def axis_names(dimension: int, geo: bool) -> list[str]:
    return ["lat", "lon"] if geo else [f"x{axis}" for axis in range(dimension)]


def column_of_field(field: str, taken: Collection[str]) -> str:
    """A field may be called `distance` or `lat`, and must not shadow the real one."""
    return column_of_field(_FIELD_PREFIX + field, taken) if field in taken else field


def field_of_column(label: Hashable, labels: Labels) -> str:
    """Undoes column_of_field(). No field can be called `id`."""
    name = str(label)
    if name.removeprefix(_FIELD_PREFIX) in labels:
        name = name.removeprefix(_FIELD_PREFIX)
    return "source_id" if name == "id" else name
