"""Single-precision numbers, which gain digits that nobody wrote when they become Python floats."""

from __future__ import annotations

from typing import Any

import orjson


def as_written(value: Any, *, widened: bool = False) -> Any:
    """A cell with each float32 as the decimal that it stands for: 19.99, and not 19.989999771118164.

    Args:
        value: One of numpy's numbers or arrays, or a list of them. Anything else is returned as it is.
        widened: Whether it comes from a float32 column, whose numbers have become Python floats at any depth.
    """
    if widened and isinstance(value, dict):
        return {key: as_written(item, widened=True) for key, item in value.items()}
    if widened and isinstance(value, list | tuple) and set(map(type, value)) != {float}:
        return [as_written(item, widened=True) for item in value]
    if _is_float32(value) or (widened and isinstance(value, float | list | tuple)):
        return _shortest(value).tolist()
    if isinstance(value, list | tuple) and any(map(_is_float32, value)):
        return list(map(as_written, value))
    return value


def _is_float32(value: Any) -> bool:
    return type(value).__name__ in ("float32", "ndarray") and value.dtype == "float32"


def _shortest(numbers: Any) -> Any:
    """As an array of doubles. orjson writes a float32's shortest decimal far quicker than numpy does."""
    import numpy as np

    with np.errstate(over="ignore", invalid="ignore"):
        doubles = np.asarray(numbers, dtype=float)
        singles = doubles.astype("float32")
    written = np.array(orjson.loads(orjson.dumps(singles.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)), dtype=float)
    # A struct may hold true doubles beside its float32 fields.
    return np.where(np.isfinite(doubles) & (singles == doubles), written.reshape(doubles.shape), doubles)
