"""Coverage, width and bias of estimate_rate: python -m benchmarks.rate_coverage [draws]"""

import sys
import warnings

import numpy as np

import evalkit as ek

CASES = [
    ("llmjudge", "willia-umbrela1", ["2", "3"]),
    ("llmjudge", "TREMA-nuggets", ["2", "3"]),  # the weakest of the 33
    ("llmjudge", "RMITIR-GPT4o", ["3"]),  # a rare class
    ("nq301", "gpt-4", ["correct"]),
]
RARE = [(0.02, 1, 0), (0.02, 0.9, 0.05), (0.02, 0.02, 0.02), (0.1, 1, 0)]  # the rate, recall and false alarms
DESIGNS = [(50, None), (100, None), (300, None), (100, 20), (100, 5)]  # at most so many labels, on so many questions


def coverage(judged, human, labels, draws, seed=0):
    """The share of intervals that hold the rate of all human labels, their width over the labels' own, and the bias."""
    rng = np.random.default_rng(seed)
    results = []
    for _ in range(draws):
        some, rows = np.full(len(human), np.nan), rng.choice(len(human), labels, replace=False)
        some[rows] = human[rows]
        rate = ek.estimate_rate(judged, some, positive=1)
        widths = rate.high - rate.low, rate.human.high - rate.human.low
        results.append((rate.low <= human.mean() <= rate.high, *widths, rate.value))
    covered, width, alone, value = np.mean(results, axis=0)
    return covered, width / alone, value - human.mean()


def made_up(rate, recall, false_alarms, rows=5000):
    """A judge's labels and people's, where a rare label leaves few of the judge's positives to be drawn."""
    human = np.arange(rows) < rate * rows
    found, false = np.arange(rows) < recall * rate * rows, np.arange(rows)[::-1] < false_alarms * (1 - rate) * rows
    return (found | false).astype(float), human.astype(float)


def clustered_coverage(judged, human, questions, labels, labelled_questions, draws, seed=0):
    """The share of intervals that hold the rate of all questions, with `clusters=` and without, and their mean widths.

    Each draw takes as many questions as there are, with replacement. Its labels fall anywhere, or only on some of them.
    """
    rng = np.random.default_rng(seed)
    groups, results = [np.flatnonzero(questions == question) for question in np.unique(questions)], []
    for _ in range(draws):
        drawn = [groups[at] for at in rng.integers(len(groups), size=len(groups))]
        rows, clusters = np.concatenate(drawn), np.repeat(np.arange(len(drawn)), list(map(len, drawn)))
        chosen = rng.permutation(np.flatnonzero(clusters < (labelled_questions or len(drawn))))[:labels]
        some = np.full(len(rows), np.nan)
        some[chosen] = human[rows[chosen]]
        with warnings.catch_warnings(action="ignore", category=ek.EvalkitWarning):
            rates = [ek.estimate_rate(judged[rows], some, positive=1, clusters=keys) for keys in (clusters, None)]
        results.append([[rate.low <= human.mean() <= rate.high, rate.high - rate.low] for rate in rates])
    return np.mean(results, axis=0).T


def questions(benchmark):
    return ek.load_benchmark(benchmark)["query_id"].to_numpy(str)


def verdicts(benchmark, judge, positive):
    frame = ek.load_benchmark(benchmark)
    judged = frame[f"{judge}_label"]
    return np.where(judged.isna(), np.nan, judged.isin(positive)), frame["label"].isin(positive).to_numpy(float)


def main():
    draws = int(sys.argv[1]) if sys.argv[1:] else 1000
    for case in CASES + RARE:
        judged, human = verdicts(*case) if case in CASES else made_up(*case)
        results = (coverage(judged, human, labels, draws) for labels in (50, 100, 300))
        cells = (f"{covered:.1%}, {width:.2f}, {100 * bias:+.1f}" for covered, width, bias in results)
        print(*case, f"judge {np.nanmean(judged):.3f}, people {human.mean():.3f}", *cells, sep=" | ")
    print("\nOn new questions: coverage with clusters and without, and mean widths, for", *DESIGNS)
    for case in CASES:
        data = *verdicts(*case), questions(case[0])
        results = (clustered_coverage(*data, *design, draws).ravel() for design in DESIGNS)
        print(*case, *("{:.1%} ({:.1%}), {:.2f} ({:.2f})".format(*result) for result in results), sep=" | ")


if __name__ == "__main__":
    main()
