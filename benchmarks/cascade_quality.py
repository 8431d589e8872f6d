"""Fit a cascade on half the questions and measure it on the others, from published judges' recorded outputs."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd

import evalkit as ek
from evalkit.display import text_table


def nq301(paid: str) -> pd.DataFrame:
    """BEM first. A reply with no verdict counts as "incorrect", as in the published figures."""
    rows = ek.load_benchmark("nq301")
    confidence = np.maximum(rows["BEM_score"], 1 - rows["BEM_score"])
    return rows.assign(cheap=rows["BEM_label"], confidence=confidence, paid=rows[f"{paid}_label"].fillna("incorrect"))


def graded(questions: pd.Series, truth: pd.Series, cheap: pd.Series, paid: pd.Series, cut: float) -> pd.DataFrame:
    """Grades cut in two. The cheap judge's confidence grows with its grade's distance from the cut."""
    labels = {"label": truth, "cheap": cheap, "paid": paid}
    columns = {name: np.where(grades.astype(float) > cut, "high", "low") for name, grades in labels.items()}
    distance = (cheap.astype(float) - cut).abs()
    return pd.DataFrame(columns | {"query_id": questions, "confidence": 0.5 + distance / distance.max() / 2})


def cases() -> dict[str, pd.DataFrame]:
    """The rule was chosen with NQ301 and SummEval's coherence in view. The others only check it."""
    summaries, passages = ek.load_benchmark("summeval"), ek.load_benchmark("llmjudge")
    found = {f"NQ301: BEM, then {paid}": nq301(paid) for paid in ("gpt-4", "text-davinci-003")}
    for quality in ("coherence", "consistency", "fluency", "relevance"):
        names = "source_id", quality, f"gpt-3.5-turbo-0301_rts_{quality}", f"gpt-4-0314_rts_{quality}"
        found[f"SummEval {quality}: GPT-3.5, then GPT-4"] = graded(*(summaries[name] for name in names), cut=3.5)
    names = "query_id", "relevance", "RMITIR-llama38b_score", "RMITIR-GPT4o_score"
    return found | {"LLMJudge: Llama 3 8B, then GPT-4o": graded(*(passages[name] for name in names), cut=1.5)}


def held_out(rows: pd.DataFrame, splits: int, seed: int = 2, steady: bool = False) -> Any:
    """For each random split, the share of held-out rows that were paid for, and the accuracy that was lost.

    With `steady`, every split gets the median of all their thresholds. That is hindsight, and no result: it shows how
    much of the scatter is left when the fit has none.
    """
    rows = rows[["query_id", "label", "cheap", "confidence", "paid"]]
    random, questions, outcomes = np.random.default_rng(seed), rows["query_id"].unique(), []
    halves = [rows["query_id"].isin(random.permutation(questions)[: len(questions) // 2]) for _ in range(splits)]
    with warnings.catch_warnings(action="ignore", category=ek.EvalkitWarning):
        fits = [ek.fit_cascade(*(rows[name][half] for name in rows.columns[1:]), max_loss=0.01) for half in halves]
    if steady:
        fits = [pd.DataFrame(fits).fillna(1).median().to_dict()] * splits
    for half, thresholds in zip(halves, fits, strict=True):
        test = rows[~half]
        both = ek.cascade(
            lambda cheap, confidence: ek.Score(cheap, confidence=confidence), lambda paid: paid, thresholds, name="both"
        )
        judged = ek.evaluate(test, both, progress=False)
        loss = (test["paid"] == test["label"]).mean() - (judged["both_label"] == test["label"]).mean()
        outcomes.append((judged["both_escalated"].mean(), loss))
    return np.array(outcomes)


def main() -> None:
    lines = []
    runs = [(name, rows, False) for name, rows in cases().items()]
    for name, rows, steady in [*runs, *((f"{name}, median thresholds", rows, True) for name, rows, _ in runs[:2])]:
        share, loss = held_out(rows, splits=200, steady=steady).T
        lines.append(
            {
                "data and judges": name,
                "paid calls": share.mean(),
                "sd": share.std(),
                "points lost": 100 * loss.mean(),
                "its sd": 100 * loss.std(),
                "splits with calls <= 50%": np.mean(share <= 0.5),
                "with loss <= 0.01": np.mean(loss <= 0.01),
                "with both": np.mean((share <= 0.5) & (loss <= 0.01)),
            }
        )
    print(text_table(lines))


if __name__ == "__main__":
    main()
