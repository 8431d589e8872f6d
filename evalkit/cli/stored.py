"""The subcommands that read stored experiments."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import evalkit as ek
from evalkit.cli.exits import FAILED, OK, say
from evalkit.core.errors import InputError


def list_(options: argparse.Namespace) -> int:
    """List the stored experiments."""
    from evalkit.display import text_table
    from evalkit.experiments.catalog import listing

    rows = listing()
    if options.json:
        print(json.dumps([row | {"created": row["created"].isoformat()} for row in rows]))
        return OK
    for row in rows:
        commit = row["git_commit"]
        row.update(created=f"{row['created']:%Y-%m-%d %H:%M}", git_commit=commit and commit[:8] + commit[40:])
    print(text_table(rows) or "No experiments yet.")
    return OK


def show(options: argparse.Namespace) -> int:
    """Sum up one experiment."""
    print(ek.experiments.load_experiment(options.experiment))
    return OK


def compare(options: argparse.Namespace) -> int:
    """Compare experiments with a baseline, and exit with 1 on a real regression."""
    from evalkit.experiments.assertion import comparison_problems

    comparison = ek.experiments.compare(options.baseline, *options.experiments)
    print(comparison.table.to_json(orient="records", double_precision=15) if options.json else comparison)
    problems = list(comparison_problems(comparison, options.max_unjudged))
    for problem in problems:
        say(f"evalkit: {problem}")
    return FAILED if problems else OK


def report(options: argparse.Namespace) -> int:
    """Write one HTML file on an experiment, or on a comparison."""
    output: Path = options.output.expanduser()
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report's name must end in .html, so that it replaces no other kind of file: {output}")
    page = ek.experiments.html_report(*options.experiments)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(page, encoding="utf-8")
    say(f"Wrote {output}")
    return OK
