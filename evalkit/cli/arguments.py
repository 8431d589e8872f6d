"""The subcommands and their options."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import evalkit as ek
from evalkit.cli import files, stored
from evalkit.cli.exits import BAD_INPUT, EXIT_CODES, INTERRUPTED, say
from evalkit.core.errors import EvalkitError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    options = _parser().parse_args(arguments)
    try:
        return int(options.command(options))
    except (EvalkitError, OSError, UnicodeError) as error:
        say(f"evalkit: {error}")
        return BAD_INPUT
    except KeyboardInterrupt:
        say("evalkit: interrupted. The answers so far are cached, so the same command goes on from here.")
        return INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="evalkit", description="Evaluate LLM apps.", epilog=EXIT_CODES)
    parser.add_argument("--version", action="version", version=f"evalkit {ek.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any) -> argparse.ArgumentParser:
        about = function.__doc__
        one = commands.add_parser(function.__name__.strip("_"), help=about, description=about, epilog=EXIT_CODES)
        one.set_defaults(command=function)
        return one

    classify, estimate = command(files.classify), command(files.estimate)
    for one in (classify, estimate):
        one.add_argument("file", type=Path, help="CSV, TSV, JSON, JSON Lines, Parquet or Excel")
        source = one.add_mutually_exclusive_group(required=True)
        source.add_argument("-t", "--template", help="a built-in's name, such as hallucination, or text with {columns}")
        source.add_argument("--template-file", type=Path, metavar="FILE", help="a file that holds such text")
        one.add_argument("--rails", metavar="A,B", help="the labels, the good one first")
        one.add_argument("-m", "--model", help='a name, or "local"; by default EVALKIT_MODEL')
        one.add_argument("--column", action="append", default=[], metavar="VARIABLE=COLUMN", help="may be repeated")
        one.add_argument("--explain", action="store_true", help="ask for reasons before the label")
        one.add_argument("--votes", type=int, default=1, metavar="N", help="take the majority of N samples")
        one.add_argument("--batch", action="store_true", help="use the Batch API: half the price, up to a day")
        one.add_argument("--refresh", action="store_true", help="ask again for answers that are cached")
        file = one.add_argument_group("where the file does not tell")
        file.add_argument("--separator", help="the character between cells")
        file.add_argument("--header", type=int, metavar="ROW", help="the row of the column names, from 1")
        file.add_argument("--sheet", help="the sheet of a workbook")
        file.add_argument("--encoding", default="utf-8-sig", help="by default UTF-8")
    classify.add_argument("-o", "--output", type=Path, required=True, help="gets the file's columns and the judge's")
    classify.add_argument("--name", help="the prefix of the judge's columns; by default the template's name")
    classify.add_argument("--budget", type=float, metavar="USD", help="a hard cap")

    listing, show, compare, report = map(command, (stored.list_, stored.show, stored.compare, stored.report))
    show.add_argument("experiment", help="a name, or name@version")
    compare.add_argument("baseline", help="a name, or name@version")
    compare.add_argument("experiments", nargs="+")
    report.add_argument("experiments", nargs="+", help="names; the first of several is the baseline")
    report.add_argument("-o", "--output", type=Path, required=True, help="the .html file")
    for one in (classify, compare):
        one.add_argument("--max-unjudged", type=_share, default=0.05, metavar="SHARE", help="by default 0.05")
    for one in (estimate, listing, compare):
        one.add_argument("--json", action="store_true", help="print JSON")
    return parser


def _share(text: str) -> float:
    if not 0 <= (share := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"must be a share of the rows from 0 to 1, not {text}")
    return share
