"""How a command tells its outcome."""

from __future__ import annotations

import sys

OK, FAILED, BAD_INPUT, STOPPED, SAVED_ELSEWHERE, INTERRUPTED = 0, 1, 2, 3, 4, 130
EXIT_CODES = """exit codes: 0 done; 1 a regression, or too many rows unjudged; 2 bad input, and nothing was sent;
3 the run stopped early; 4 the results had to be saved elsewhere; 130 interrupted"""


def say(message: str) -> None:
    print(message, file=sys.stderr)
