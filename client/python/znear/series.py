"""Recognises pandas' objects, and turns its columns into NumPy arrays. pandas is never imported for that."""

import sys
from typing import Any, Hashable

import numpy as np
from numpy.typing import NDArray

from . import column_names
from .errors import Invalid

_ma: Any = np.ma


def _is_pandas(value: object, *classes: str) -> bool:
    """A program that has not imported pandas has none of its objects."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, tuple(getattr(pandas, name) for name in classes))


def is_frame(value: object) -> bool:
    return _is_pandas(value, "DataFrame")


def is_series(value: object) -> bool:
    return _is_pandas(value, "Series")


def is_column(value: object) -> bool:
    """A Series, an Index, or one of the arrays that they hold."""
    return hasattr(value, "isna") and getattr(value, "ndim", None) == 1 and "pandas" in sys.modules


def column(frame: Any, label: Hashable) -> Any:
    found = frame[label]
    if is_frame(found):
        raise Invalid(f"the frame has two columns named {label!r}")
    return found


def sole_column(value: Any, what: str) -> Any:
    """Where a flat list is wanted, a frame stands for its only column, or else its `id`. The rest pass unchanged."""
    if not is_frame(value):
        return value
    labels = list(value.columns)
    label = labels[0] if len(labels) == 1 else column_names.find(labels, "id")
    if label is None:
        raise Invalid(f"{what} must be a frame's index or one of its columns, unless it has a column named id")
    return column(value, label)


def _present_values(array: Any) -> NDArray[Any]:
    """The values of an array without gaps. A time zone becomes UTC."""
    dtype = array.dtype
    if dtype.name == "category":
        return np.asarray(to_array(array.categories)[array.codes])
    if dtype.kind in "Mm":
        return np.asarray(array.to_numpy(dtype=f"{dtype.kind}8[ms]"))
    return np.asarray(array.to_numpy(dtype=getattr(dtype, "numpy_dtype", None) if dtype.kind in "iufb" else object))


def to_array(column: Any) -> NDArray[Any]:
    """Gaps are masked, except where the dtype has a NaN or a NaT for them.

    np.asarray() would not do: it turns ints with gaps into floats, which do not hold them all.
    """
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return np.asarray(column)
    array = getattr(column, "array", column)
    gaps = np.asarray(array.isna())
    present = _present_values(array[~gaps])
    if not gaps.any():
        return present
    has_nan = present.dtype.kind in "fMm"
    cells = np.full(len(gaps), None, present.dtype) if has_nan else np.zeros(len(gaps), present.dtype)
    cells[~gaps] = present
    filled: NDArray[Any] = cells if has_nan else _ma.MaskedArray(cells, gaps)
    return filled
