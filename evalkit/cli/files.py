"""The subcommands that judge a file."""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import evalkit as ek
from evalkit.cli.exits import FAILED, OK, SAVED_ELSEWHERE, STOPPED, say
from evalkit.core.errors import InputError, RunStopped, choices
from evalkit.datasets.files.suffixes import is_delimited

_FILE_OPTIONS = ("separator", "header", "sheet", "encoding")
_PARTIAL = ", and are in this error's .partial"


def classify(options: argparse.Namespace) -> int:
    """Label every row of a file with a judge."""
    data, template, settings = _job(options)
    output: Path = options.output.expanduser()
    prefix = f"{options.name or template.name}_"
    added = ek.llm_classify(data.head(0), template, **settings).columns
    if taken := [name for name in added if prefix + name in data]:
        raise InputError(f"The file already has a column {prefix + taken[0]!r}. Choose another prefix with --name.")
    _check_output(output, options)
    kept = data
    if is_delimited(options.file) and not is_delimited(output):
        with suppress(InputError):  # numbers that can be read in two ways stay text
            kept = _read(options, text=list(settings["columns"].values()))
    code = OK
    try:
        judged = ek.llm_classify(data, template, budget=options.budget, progress=sys.stderr.isatty(), **settings)
    except RunStopped as stop:
        say(f"evalkit: {str(stop).replace(_PARTIAL, '')}")
        if stop.partial["label"].isna().all():
            return STOPPED
        # Half a result must not replace a whole one from an earlier run.
        judged, code, output = stop.partial, STOPPED, _unused(output.with_stem(f"{output.stem}.partial"))
    judged = judged.add_prefix(prefix)
    if not _save(kept.join(judged), output):
        return SAVED_ELSEWHERE
    print(ek.summarize(judged))
    errors = judged[f"{prefix}error"].dropna()
    if code == OK and len(errors) > options.max_unjudged * len(judged):
        say(f"evalkit: {len(errors):,} of {len(judged):,} rows could not be judged. The first: {errors.iloc[0]!r:.200}")
        return FAILED
    return code


def estimate(options: argparse.Namespace) -> int:
    """Say what classify would cost, and send nothing."""
    data, template, settings = _job(options)
    found = ek.estimate_cost(data, template, **settings)
    if options.json:
        print(json.dumps({"rows": len(data), "tokens": found.tokens, **vars(found)}))
    else:
        cost = "an unknown cost" if found.cost_usd is None else f"about ${found.cost_usd:,.4f}"
        print(f"{len(data):,} rows: {found.calls:,} calls, {found.cached:,} cached, {found.tokens:,} tokens, {cost}")
    return OK


def _job(options: argparse.Namespace) -> tuple[Any, ek.Template, dict[str, Any]]:
    """The data, the template, and the options that `llm_classify` and `estimate_cost` share."""
    text = options.template_file.expanduser().read_text("utf-8-sig") if options.template_file else options.template
    template = ek.templates.ALL.get(text.lower().replace("-", "_")) or ek.Template(text)
    if not template.variables:
        raise InputError(f"The template is no built-in, and has no {{column}}. {choices(text, ek.templates.ALL)}")
    template = template.with_rails(options.rails and [rail.strip() for rail in options.rails.split(",")])
    if not template.rails:
        raise InputError("Give the labels that the judge may use, the good one first: --rails yes,no")
    data = _read(options, text=is_delimited(options.file))  # the judge sees what was typed
    if data.empty:
        raise InputError(f"{options.file} has no rows to judge.")
    sources = dict(zip(template.variables, template.variables, strict=True))
    for pair in options.column:
        variable, _, column = pair.partition("=")
        if variable not in sources or not column:
            raise InputError(f"--column takes VARIABLE=COLUMN, not {pair!r}. {choices(variable, sources)}")
        sources[variable] = column
    columns = {variable: _column(data, variable, name) for variable, name in sources.items()}
    settings = {"model": options.model, "columns": columns, "provide_explanation": options.explain}
    settings |= {"votes": options.votes, "batch": options.batch, "cache": "refresh" if options.refresh else True}
    return data, template, settings


def _read(options: argparse.Namespace, text: list[str] | bool) -> Any:
    return ek.read_table(options.file, text=text, **{name: vars(options)[name] for name in _FILE_OPTIONS})


def _column(data: Any, variable: str, name: str) -> Any:
    """The column of this name, in whatever letter case the file has it."""
    alike = [column for column in data.columns if str(column).strip().casefold() == name.casefold()]
    if name not in data.columns and len(alike) != 1:
        remedy = f"Say which column holds it: --column {variable}=COLUMN"
        raise InputError(f"The template needs {name!r}. {choices(name, data.columns)} {remedy}")
    return name if name in data.columns else alike[0]


def _check_output(output: Path, options: argparse.Namespace) -> None:
    """Find out before the first paid call whether the results could be written."""
    for source in filter(None, (options.file, options.template_file)):
        if output.exists() and output.samefile(source.expanduser()):
            raise InputError(f"The output would overwrite the input {source}. Name another file.")
    if output.is_dir() or (output.exists() and not os.access(output, os.W_OK)):
        raise InputError(f"The output {output} is a folder, or is read-only. Name another file.")
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        ek.write_table([{"label": "trial"}], Path(folder, output.name))


def _save(results: Any, output: Path) -> bool:
    """False if the results had to go to another file, or to standard output."""
    try:
        ek.write_table(results, output)
    except Exception as error:  # whatever it is, the results are paid for
        say(f"evalkit: {error}")
    else:
        say(f"Wrote {output}")
        return True
    try:
        ek.write_table(results, rescue := Path(tempfile.mkdtemp(prefix="evalkit-"), f"{output.stem}.jsonl"))
        say(f"evalkit: the results are in {rescue} instead.")
    except Exception:
        print(results.to_json(orient="records", lines=True, default_handler=str), end="")
        say("evalkit: the results went to standard output instead.")
    return False


def _unused(path: Path) -> Path:
    number, stem = 1, path.stem
    while path.exists():
        path = path.with_stem(f"{stem}-{(number := number + 1)}")
    return path
