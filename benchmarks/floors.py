"""Plain programs that everything.py sets each feature beside. Like a job, each returns the call to time."""

import asyncio
import json
import subprocess
from collections.abc import Callable
from typing import Any

import aiohttp
import pandas as pd

import evalkit as ek


def bare_requests(data: Any, model: Any) -> Callable[[], Any]:
    """One request a row with aiohttp, 64 at a time, with nothing read or kept."""
    rows, prompt = iter(data.to_dict("records")), ek.templates.HALLUCINATION.text

    async def worker(session: aiohttp.ClientSession) -> None:
        for row in rows:
            body = {"model": "sim", "messages": [{"role": "user", "content": prompt.format(**row)}]}
            async with session.post(f"{model.url}chat/completions", json=body) as response:
                await response.read()

    async def send() -> None:
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(worker(session) for _ in range(64)))

    return lambda: asyncio.run(send())


def json_loop(data: Any, model: Any) -> Callable[[], Any]:
    """A Python loop that turns each row into JSON."""
    return lambda: [json.dumps(row) for row in data.to_dict("records")]


def pandas_csv(data: Any, model: Any) -> Callable[[], Any]:
    """pandas writing and reading a CSV file."""
    return lambda: (data.to_csv("floor.csv"), pd.read_csv("floor.csv"))


def bare_shells(data: Any, model: Any) -> Callable[[], Any]:
    """Starting bash for each row, with no sandbox."""
    return lambda: [subprocess.run(["bash", "-c", "true"], check=True) for _ in range(len(data))]
