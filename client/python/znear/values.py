"""Turns arguments into arrays of the wire's types, and refuses whatever would change its meaning on the way."""

from datetime import date, datetime, timedelta, timezone
from typing import Any, Collection, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from . import series
from .errors import Invalid

Array = NDArray[Any]
ma: Any = np.ma  # Only later NumPy releases give it types.

ID, INT, DOUBLE, MOMENT = np.dtype("<u8"), np.dtype("<i8"), np.dtype("<f8"), np.dtype("<M8[ms]")
FLOAT = np.dtype("<f4")
EARLIEST_EXPIRY = 10**11  # milliseconds; the server would take anything earlier for seconds

# The first that fits is the kind. Booleans and durations come first, since they would pass for integers.
_KINDS: list[tuple[str, tuple[type, ...]]] = [
    ("bool", (bool, np.bool_)),
    ("timedelta", (timedelta, np.timedelta64)),
    ("datetime", (date, np.datetime64)),
    ("int", (int, np.integer)),
    ("float", (float, np.floating)),
    ("str", (str,)),
    ("None", (type(None),)),
]


_NUMBER_OF = {"bool": "?", "datetime": "M8[ms]", "timedelta": "m8[ms]"}  # dtypes whose values pass as ints
_kind_by_class: dict[type, str] = {}


def kind_of(cls: type) -> str:
    if cls not in _kind_by_class:
        _kind_by_class[cls] = _find_kind(cls)
    return _kind_by_class[cls]


def _find_kind(cls: type) -> str:
    if cls.__name__ in ("NAType", "NaTType"):  # pandas' gaps, of which NaT would pass for a datetime
        return "None"
    for kind, classes in _KINDS:
        if issubclass(cls, classes):
            return kind
    return cls.__name__


def _array(values: object) -> Array:
    """Lists stay objects until their types are checked: NumPy's own guess turns big ints to floats, and True to 1."""
    if series.is_column(values):
        return series.to_array(values)
    return np.asanyarray(values) if hasattr(values, "__array__") else np.array(values, dtype=object)


def _whole_array(values: object, what: str) -> Array:
    array = _array(values)
    if isinstance(array, np.ma.MaskedArray) and np.any(array.mask):
        row = np.argwhere(np.atleast_1d(array.mask))[0][0]
        raise Invalid(f"{what} must have no masked or missing entries, and row {row} has one")
    return np.asarray(array)


def _kinds(array: Array) -> set[str]:
    if array.size == 0:
        return set()
    return set(map(kind_of, set(map(type, array.flat)) if array.dtype == object else [array.dtype.type]))


def _wrong_kinds(what: str, wanted: str, kinds: set[str]) -> Invalid:
    return Invalid(f"{what} must be {wanted}, not {' and '.join(sorted(kinds))}")


def _integers(array: Array, dtype: np.dtype[Any], what: str) -> Array:
    if array.dtype == dtype:
        return array
    if array.dtype == object:  # Older NumPy compares a uint64 with an int as floats.
        array = np.array([int(value) for value in array.flat], dtype=object).reshape(array.shape)
    limits = np.iinfo(dtype)
    for extreme in (int(array.min()), int(array.max())) if array.size else ():
        if not limits.min <= extreme <= limits.max:
            raise Invalid(f"{what} must be from {limits.min} to {limits.max}, not {extreme}")
    return array.astype(dtype)


def _doubles(array: Array, what: str) -> Array:
    try:
        return array.astype(DOUBLE, copy=False)
    except OverflowError:
        raise Invalid(f"{what} must fit in a double") from None


def _exact_doubles(array: Array, kinds: set[str], what: str) -> Array:
    doubles = _doubles(array, what)
    if "int" in kinds and any(int(v) != float(v) for v in array if isinstance(v, (int, np.integer))):
        raise Invalid(f"{what} mixes floats with an int that no double holds exactly")
    return doubles


def _numbers(values: object, what: str) -> Array:
    array = _whole_array(values, what)
    if wrong := _kinds(array) - {"int", "float"}:
        raise _wrong_kinds(what, "numbers, in rows of one length", wrong)
    return array


def reals(values: object, what: str) -> Array:
    return _doubles(_numbers(values, what), what)


def is_float(array: Array) -> bool:
    """Whether float32 holds every value of its type."""
    return array.dtype.kind == "f" and array.itemsize <= FLOAT.itemsize


def coordinates(values: object, what: str) -> Array:
    """As reals(), but floats stay floats."""
    array = _numbers(values, what)
    return array.astype(FLOAT, copy=False) if is_float(array) else _doubles(array, what)


def vectors(rows: Array, what: str) -> Array:
    """An (n, d) array, from one of n lists or arrays."""
    try:
        stacked = np.stack(list(rows))
    except ValueError:
        raise Invalid(f"{what} must have a vector of the same length in each row") from None
    return points(stacked, what)[0]


def points(values: object, what: str = "points") -> tuple[Array, bool]:
    """An (n, d) array of float32 or float64, and whether a single point was given."""
    array = coordinates(values, what)
    if array.ndim not in (1, 2) or array.shape[-1] == 0:
        raise Invalid(f"{what} must have the shape (d,) or (n, d), not {array.shape}")
    table = array.reshape(-1, array.shape[-1])
    if not np.isfinite(table).all():
        raise Invalid(f"{what} must be finite, and row {np.isfinite(table).all(axis=1).argmin()} is not")
    return table, array.ndim == 1


def ids(values: object, what: str = "ids") -> tuple[Array, bool]:
    """An (n,) array of uint64 or of str objects, and whether a single id was given."""
    array = _whole_array(series.sole_column(values, what), what)
    if array.ndim > 1:
        raise Invalid(f"{what} must be one id or a flat list, not of shape {array.shape}")
    kinds = _kinds(array)
    if kinds == {"str"}:
        return array.astype(object).reshape(-1), array.ndim == 0
    if kinds - {"int"}:
        raise _wrong_kinds(what, "all int or all str", kinds)
    return _integers(array.reshape(-1), ID, what), array.ndim == 0


def is_collection(value: object) -> bool:
    """Bytes would pass for a list of ints, and a dict for a list of its keys."""
    return isinstance(value, Collection) and not isinstance(value, (str, bytes, bytearray, memoryview, Mapping))


def is_absent(value: Any) -> bool:
    """None, pd.NA, and every NaN and NaT."""
    kind = kind_of(type(value))
    return kind == "None" or (kind in ("float", "datetime", "timedelta") and bool(value != value))


def _in_utc(value: object) -> object:
    """NumPy takes no time zone, so a datetime without one counts as UTC."""
    if isinstance(value, datetime) and value.utcoffset() is not None:
        return value.astimezone(timezone.utc).replace(tzinfo=None)
    return value


def _as_stored(array: Array) -> tuple[Array, set[str]]:
    """A flat array and its kinds, with bools as 1 and 0, and times as milliseconds. Times mix with nothing else."""
    kinds = _kinds(array)
    if len(kinds) == 1 and (dtype := _NUMBER_OF.get(min(kinds))):
        given = np.array([_in_utc(value) for value in array], dtype) if array.dtype == object else array
        return given.astype(dtype).astype(INT), {"int"}
    if "bool" in kinds and kinds <= {"bool", "int", "float"}:
        numbers = [int(value) if kind_of(type(value)) == "bool" else value for value in array]
        return np.array(numbers, object), kinds - {"bool"} | {"int"}
    return array, kinds


def scalar(value: Any) -> Any:
    """One value as a field would hold it."""
    if kind_of(type(value)) not in _NUMBER_OF:
        return value
    return None if is_absent(value) else _as_stored(np.array([value], object))[0].item()


def members(values: Collection[Any], what: str) -> Array:
    """An (n,) array of int64, uint64, float64 or str objects. Ints are uint64 only if one of them is from 2^63."""
    array = _whole_array(series.sole_column(values, what) if hasattr(values, "__array__") else list(values), what)
    if array.ndim != 1:
        raise Invalid(f"{what} must be flat, not of shape {array.shape}")
    if array.dtype.kind in "Mm" and np.isnat(array).any():
        raise Invalid(f"{what} must have no NaT")
    array, kinds = _as_stored(array)
    if not kinds:
        return np.empty(0, INT)
    if kinds == {"str"}:
        return array.astype(object)
    if kinds == {"int"}:
        largest = max(map(int, array)) if array.dtype == object else int(array.max())
        return _integers(array, ID if largest >= 1 << 63 else INT, what)
    if kinds <= {"int", "float"}:
        return _exact_doubles(array, kinds, what)
    raise _wrong_kinds(what, "all numbers or all str", kinds)


def per_row(array: Array, count: int, what: str) -> Array:
    """A single value stands for every row."""
    if array.shape not in ((), (count,)):
        raise Invalid(f"{what} must be one value, or one for each of the {count} rows, not of shape {array.shape}")
    return np.broadcast_to(array, count)


def column(values: object, count: int, what: str) -> tuple[Array | None, Array]:
    """A field's int64, float64 or str values, or None if it has none; and where they are absent."""
    given = _array(values)
    absent = per_row(ma.getmaskarray(given), count, what)
    array = per_row(np.asarray(given), count, what)
    if array.dtype.kind in "fMm":
        absent = absent | (array != array)
    elif array.dtype == object and _kinds(array[~absent]) != {"str"}:
        absent = absent | np.fromiter((type(value) is not str and is_absent(value) for value in array), bool, count)
    present, kinds = _as_stored(array[~absent])
    if not kinds:
        return None, absent
    if kinds == {"str"}:
        filled = np.full(count, "", dtype=object)
    elif kinds == {"int"}:
        filled, present = np.zeros(count, INT), _integers(present, INT, what)
    elif kinds <= {"int", "float"}:
        filled, present = np.zeros(count, DOUBLE), _exact_doubles(present, kinds, what)
    else:
        raise _wrong_kinds(what, "all numbers or all str", kinds)
    filled[~absent] = present
    return filled, absent


def _moment(value: object, what: str) -> np.datetime64:
    if kind_of(type(value)) == "None":
        return np.datetime64("NaT", "ms")
    in_utc: Any = _in_utc(value)
    if in_utc is not value or isinstance(value, np.datetime64):
        return np.datetime64(in_utc, "ms")
    raise Invalid(f"{what} must be a datetime with a time zone, a datetime64 or None, not {value!r}")


def moments(values: object, count: int, what: str) -> Array:
    """Milliseconds since 1970, with 0 for never. Bare numbers are refused, since their unit would be a guess."""
    given = _array(values)
    if series.is_column(values) and ma.is_masked(given):
        given = np.where(ma.getmaskarray(given), np.array(None), np.asarray(given))
    array = _whole_array(given, what)
    if array.dtype.kind != "M":
        array = np.array([_moment(value, what) for value in array.flat], MOMENT).reshape(array.shape)
    array = per_row(array, count, what).astype(MOMENT)
    return np.where(np.isnat(array), 0, np.maximum(array.view(INT), EARLIEST_EXPIRY)).astype(INT)


def real(value: Any, what: str) -> float:
    """A number that is not negative."""
    if kind_of(type(value)) not in ("int", "float") or not value >= 0:
        raise Invalid(f"{what} must be a number from 0 up, not {value!r}")
    return float(value)


def signed_real(value: Any, what: str) -> float:
    """A number of either sign."""
    if kind_of(type(value)) not in ("int", "float") or not (value >= 0 or value < 0):
        raise Invalid(f"{what} must be a number, not {value!r}")
    return float(value)


def milliseconds(duration: float | timedelta, most: int, what: str) -> int:
    """Never 0, which on the wire means none."""
    seconds = real(duration.total_seconds() if isinstance(duration, timedelta) else duration, what)
    if not 0 < seconds * 1000 <= most:
        raise Invalid(f"{what} must be above 0 and at most {most // 1000} seconds, not {duration!r}")
    return max(round(seconds * 1000), 1)


def positive(value: Any, what: str, bits: int = 64) -> int:
    """Never 0, which on the wire means the default."""
    if kind_of(type(value)) != "int" or not 0 < int(value) < 1 << bits:
        raise Invalid(f"{what} must be an int from 1 up, of at most {bits} bits, not {value!r}")
    return int(value)


def flag(value: object, what: str) -> bool:
    if kind_of(type(value)) != "bool":
        raise Invalid(f"{what} must be True or False, not {value!r}")
    return bool(value)


def text(value: object, what: str) -> str:
    """Never empty, which on the wire means none."""
    if not isinstance(value, str) or not value:
        raise Invalid(f"{what} must be a str that is not empty, not {value!r}")
    return value


def names(values: object, what: str) -> list[str]:
    if isinstance(values, (str, bytes)) or not isinstance(values, Iterable):
        raise Invalid(f"{what} must be a list of names, not {values!r}")
    return [text(name, f"a name in {what}") for name in values]
