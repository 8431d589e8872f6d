"""The local hallucination judge beside a plain `generate` loop of flan-t5-base, on held-out RAGTruth QA rows.

python -m benchmarks.local_speed [ROWS]
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable

import pandas as pd
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import evalkit as ek
from benchmarks.judge_sets import halves

PEER = "google/flan-t5-base"
# Shorter than the built-in template, which favours the loop.
PROMPT = "Passages: {reference}\nQuestion: {input}\nAnswer: {output}\nIs the answer supported by the passages?"


def generate_loop() -> Callable[[pd.DataFrame], object]:
    tokenizer, model = AutoTokenizer.from_pretrained(PEER), AutoModelForSeq2SeqLM.from_pretrained(PEER)

    def judge(rows: pd.DataFrame) -> object:
        prompts = (tokenizer(PROMPT.format(**row), return_tensors="pt") for row in rows.to_dict("records"))
        return [tokenizer.decode(model.generate(**prompt, max_new_tokens=3)[0]) for prompt in prompts]

    return judge


def local_judge(rows: pd.DataFrame) -> object:
    return ek.llm_classify(rows, ek.templates.HALLUCINATION, model="local", cache=False, progress=False)


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 40
    tuning, held_out = halves("RAGTruth QA")
    # One answer to each question, so that no work on a reference is shared.
    rows = held_out.sample(frac=1, random_state=0).drop_duplicates("cluster").head(count)
    print(f"{len(rows)} rows, {torch.get_num_threads()} thread(s); weights are loaded before the clock starts")
    judges = {"generate loop": generate_loop(), "local judge": local_judge}
    for judge in judges.values():
        judge(tuning.head(3))
    wall, cpu = dict.fromkeys(judges, 0.0), dict.fromkeys(judges, 0.0)
    # They take turns, so that a change in the machine's speed falls on both.
    for start in range(0, len(rows), 10):
        for name, judge in judges.items():
            wall_start, cpu_start = time.perf_counter(), time.process_time()
            judge(rows.iloc[start : start + 10])
            wall[name] += time.perf_counter() - wall_start
            cpu[name] += time.process_time() - cpu_start
    for name in judges:
        print(f"{name:<14}{len(rows) / wall[name]:6.2f} rows a second{len(rows) / cpu[name]:6.2f} rows a CPU second")
    print(f"ratio by CPU time: {cpu['generate loop'] / cpu['local judge']:.2f}")


if __name__ == "__main__":
    main()
