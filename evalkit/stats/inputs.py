"""Columns in: pandas and polars series, arrays and lists, as numpy arrays that line up."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit.core.cells import is_missing, plain
from evalkit.core.errors import EvalkitWarning, InputError
from evalkit.core.frames import is_pandas
from evalkit.core.pairing import paired
from evalkit.display import clip

Array = NDArray[Any]

NOT_A_SCORE = (
    "scores looks like the judge's confidence in its own label, which is high whichever label that is. "
    "For the chance of the positive class, pass confidence.where(label == positive, 1 - confidence)."
)


def aligned(**inputs: Any) -> list[Any]:
    """The inputs, each one column, with their rows in the order of the first. `None` stays `None` after the first."""
    columns: dict[str, Any] = {}
    for name, values in inputs.items():
        if values is None and columns:
            columns[name] = None
            continue
        flat = isinstance(values, Iterable) and len(getattr(values, "shape", [0])) == 1
        if not flat or isinstance(values, str | bytes | Mapping | set):
            raise InputError(
                f'{name} must be one column of values, such as df["label"] or a list, not this {type(values).__name__}.'
            )
        values = values if hasattr(values, "__len__") else list(values)
        values = values.tolist() if isinstance(values, np.ma.MaskedArray) else values  # what is masked becomes None
        if columns:
            first = next(iter(columns))
            anchor = next((other for other in columns if is_pandas(columns[other])), first)
            values = paired(columns[anchor], values, (anchor, name))
        columns[name] = values
    return list(columns.values())


def numbers(values: Any, name: str, *, finite: bool = True) -> Array:
    """A column as floats, with NaN for every kind of missing value. True is 1."""
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "kind", "") in ("m", "M") or (hasattr(dtype, "is_temporal") and values.dtype.is_temporal()):
        # They would become counts of some unit, and a missing one a huge negative number.
        raise InputError(f"{name} holds times, not numbers. Convert them, such as with .dt.total_seconds().")
    try:
        result = np.asarray(values.to_numpy(na_value=np.nan, dtype=float) if is_pandas(values) else values, dtype=float)
    except (TypeError, ValueError):
        result = np.array([_number(value, name) for value in values], dtype=float)
    if result.ndim != 1:
        raise InputError(f"{name} must hold one number a row, not lists.")
    if finite and np.isinf(result).any():
        raise InputError(f"{name} holds an infinite value. Replace it with a number, or with None to leave it out.")
    return result


def is_confidence(column: Any) -> bool:
    """Whether a column looks like a judge's confidence in its own label, which is high for either class."""
    return str(getattr(column, "name", "")).endswith("confidence") and not (numbers(column, "scores") < 0.5).any()


def _number(value: Any, name: str) -> float:
    try:
        return np.nan if is_missing(value) else float(value)
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must hold numbers or booleans, but holds {clip(repr(value), 60)}. "
            'For labels, pass the score column, or a comparison such as labels == "pass".'
        ) from None


def factorize(values: Any, name: str) -> tuple[Array, list[Any]]:
    """Each row's position among the column's distinct values (-1 where missing), and those values."""
    import pandas as pd

    polars = sys.modules.get("polars")
    if polars is not None and isinstance(values, polars.Series):
        # Arrow keeps integers with nulls as integers.
        values = values.to_pandas(use_pyarrow_extension_array=values.dtype.is_integer())
    elif not is_pandas(values):
        values = values if isinstance(values, np.ndarray) else pd.Series(list(values), dtype=object)
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError):
        raise InputError(f"{name} must hold one label a row, not lists or dicts.") from None
    found = [value if isinstance(value, tuple) else plain(value) for value in distinct.tolist()]
    if None in found:  # to Arrow, NaN is a value
        present = np.array([value is not None for value in found])
        codes = np.append(np.where(present, present.cumsum() - 1, -1), -1)[codes]
        found = [value for value in found if value is not None]
    return codes, found


def cluster_codes(clusters: Any) -> Array | None:
    """A number for each row's cluster. A row with none is a cluster of its own."""
    if clusters is None:
        return None
    codes, distinct = factorize(clusters, "clusters")
    return np.where(codes < 0, len(distinct) + np.arange(len(codes)), codes)


def row_weights(weights: Any, length: int) -> Array:
    """Checked weights, or ones."""
    if weights is None:
        return np.ones(length)
    result = numbers(weights, "weights")
    if not (result >= 0).all():
        raise InputError("weights must be zero or more, with none missing. Fill in the gaps, or drop those rows.")
    return result


def warn(message: str) -> None:
    """Warn at the line that called evalkit."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("evalkit."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, EvalkitWarning, stacklevel=level)
