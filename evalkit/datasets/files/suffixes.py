"""What a file's name says of its format. The command line reads this at start-up, so it loads no library."""

from __future__ import annotations

from pathlib import Path

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}


def is_delimited(path: Path) -> bool:
    """Whether the name is that of a CSV or TSV file, whose cells have no types of their own."""
    return path.name.lower().removesuffix(".gz").endswith(tuple(SEPARATORS))
