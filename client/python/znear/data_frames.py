# mypy: disable-error-code="import"
"""Makes data frames of answers. This is the one module that imports pandas, and is itself imported on demand."""

from typing import Any, Mapping

import numpy as np

from . import column_names
from .values import ID, INT, Array, ma

try:
    import pandas
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("to_pandas() needs pandas: pip install pandas", name=error.name) from error


def _column(cells: Array) -> Any:
    """Under a mask lie NaN, NaT and None, which pandas knows. Only ints need a dtype with gaps."""
    data = np.asarray(cells)
    if data.dtype == ID and (data < np.uint64(1 << 63)).all():  # pandas joins uint64 with int64 by way of floats.
        return data.astype(INT)
    if data.dtype == INT and ma.is_masked(cells):
        return pandas.arrays.IntegerArray(data, ma.getmaskarray(cells))
    if data.dtype.kind == "M":
        return pandas.to_datetime(data, utc=True)
    return data


def build(columns: Mapping[str, Any], fields: Mapping[str, Array]) -> Any:
    """`columns` are flat arrays, or labels of pandas' own. They come first, and keep their names."""
    made = {name: _column(cells) if isinstance(cells, np.ndarray) else cells for name, cells in columns.items()}
    for name, cells in fields.items():
        made[column_names.column_of_field(name, made)] = _column(cells)
    return pandas.DataFrame(made)
