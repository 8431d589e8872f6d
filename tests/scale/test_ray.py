import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import evalkit as ek
from tests.helpers import expected_labels, marked_rows

cluster = pytest.importorskip("tests.scale.cluster")
ray = cluster.ray
KEY = "sk-a-key-that-must-stay-secret"
JUDGE = ek.templates.HALLUCINATION


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with cluster.two_nodes(folder := tmp_path_factory.mktemp("nodes")) as started:
        started.folder = folder
        yield started


def frame(rows):
    return pd.DataFrame(marked_rows(rows)).assign(id=range(rows))


def by_id(result):
    return result.sort_values("id").reset_index(drop=True)


def test_parquet_to_parquet_equals_evaluate_and_shares_its_cache(nodes, simulator, tmp_path, home):
    provider, data = simulator(key=KEY), frame(300)
    data.loc[3, "output"], data.loc[4, "output"] = None, "[[row:4 reply:Hmm]]"
    data.to_parquet(tmp_path / "in.parquet")
    model = provider.model(api_key=KEY, price=(1, 1))
    evaluators = {"judge": JUDGE, "long": lambda output: len(output) > 26}
    (arrived := tmp_path / "arrived").mkdir()

    def node(id):
        """Holds the first worker back until a second has started, so that so small a job needs both."""
        (arrived / str(os.getpid())).touch()
        deadline = time.monotonic() + 60
        while len(list(arrived.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.1)
        return ray.get_runtime_context().get_node_id()

    where = {"node": node}

    scored = ek.scale.evaluate(
        ray.data.read_parquet(tmp_path / "in.parquet"), evaluators | where, model=model, batch_size=20
    )
    scored.write_parquet(tmp_path / "out")

    result = by_id(pd.read_parquet(tmp_path / "out"))
    assert provider.stats()["requests"] == 299
    again = ek.evaluate(data, evaluators, model=model)
    assert provider.stats()["requests"] == 300  # only the unreadable reply
    expected = data.join(ek.evaluate(data, evaluators, model=model, cache=False)).drop(columns="judge_seconds")
    pd.testing.assert_frame_equal(result[expected.columns].astype(expected.dtypes), expected)
    assert again["judge_cached"].sum() == 298
    assert result["node_label"].nunique() == 2
    assert list(nodes.folder.glob("node-*")) == []
    assert KEY.encode() not in ray.cloudpickle.dumps(scored._logical_plan.dag.fn_constructor_args)


def test_a_set_concurrency_and_the_budget_hold_for_all_workers_together(nodes, simulator):
    provider = simulator(latency=0.05)
    model = provider.model(price=(10, 10), concurrency=5)

    with pytest.raises(ek.RunStopped, match="budget"):
        ek.scale.evaluate(ray.data.from_pandas(frame(600)), JUDGE, model=model, budget=0.5, batch_size=50).take_all()

    seen = provider.stats()
    assert 0.45 <= (seen["prompt_tokens"] + seen["completion_tokens"]) * 10 / 1e6 <= 0.5
    assert seen["peak_in_flight"] <= 5


def test_a_killed_worker_loses_no_row_and_pays_for_none_twice(nodes, simulator, tmp_path):
    provider, flag = simulator(latency=0.05), tmp_path / "killed"

    def dies_once(id):
        if id == 120 and not flag.exists():
            time.sleep(0.3)
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return True

    scored = ek.scale.evaluate(
        ray.data.from_pandas(frame(200)), [JUDGE, dies_once], model=provider.model(), batch_size=50
    )
    result = by_id(scored.to_pandas())

    assert flag.exists()
    assert result["hallucination_label"].tolist() == expected_labels(200)
    assert provider.stats()["requests"] == 200


def test_after_a_killed_driver_a_rerun_pays_only_for_what_is_missing(nodes, simulator):
    provider = simulator(latency=0.05)
    script = """
import sys, ray, evalkit as ek
from tests.helpers import marked_rows
ray.init(address=sys.argv[1])
model = ek.OpenAIModel("sim", base_url=sys.argv[2], concurrency=4)
ek.scale.evaluate(ray.data.from_items(marked_rows(400)), ek.templates.HALLUCINATION, model=model, workers=1).take_all()
"""
    driver = subprocess.Popen(
        [sys.executable, "-c", script, nodes.address, provider.url], cwd=Path(__file__).parents[2]
    )
    while provider.stats()["rows_answered"] < 100 and driver.poll() is None:
        time.sleep(0.05)
    driver.kill()
    assert driver.wait() == -signal.SIGKILL

    result = by_id(
        ek.scale.evaluate(ray.data.from_pandas(frame(400)), JUDGE, model=provider.model(), workers=1).to_pandas()
    )

    assert result["hallucination_label"].tolist() == expected_labels(400)
    assert result["hallucination_cached"].sum() >= 95
    assert provider.stats()["requests"] <= 400 + 8


def test_every_file_has_the_same_columns_when_a_whole_batch_fails(nodes, tmp_path):
    def sizes(id):
        return {"half": 1 / (id < 80), "double": id * 2}

    def uneven(id):
        return {f"part{id // 20}": 1}

    dataset = ray.data.from_pandas(frame(100))
    ek.scale.evaluate(dataset, sizes, batch_size=20, workers=1).write_parquet(tmp_path / "out")

    assert len({tuple(pd.read_parquet(file)) for file in (tmp_path / "out").iterdir()}) == 1
    assert by_id(pd.read_parquet(tmp_path / "out"))["sizes_double_score"].count() == 80
    with pytest.raises(ek.InputError, match=r"Only some batches.*parts="):
        ek.scale.evaluate(dataset, uneven, batch_size=20, workers=1).take_all()


def test_a_row_that_kills_every_worker_ends_the_job(nodes, tmp_path, monkeypatch):
    monkeypatch.setattr("evalkit.scale.dataset._DEATHS", 1)

    def fatal(id):
        (tmp_path / str(os.getpid())).touch()
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(ek.RunStopped, match="keep dying"):
        ek.scale.evaluate(ray.data.from_pandas(frame(1)), fatal, workers=1).take_all()

    assert len([file for file in tmp_path.iterdir() if file.name.isdecimal()]) == 2


def test_mistakes_are_found_before_any_work(nodes, sim):
    with pytest.raises(ek.InputError, match="Ray Dataset"):
        ek.scale.evaluate(frame(1), JUDGE, model=sim.model())
    with pytest.raises(ek.MissingColumnError, match="'output'"):
        ek.scale.evaluate(ray.data.from_pandas(frame(1).drop(columns="output")), JUDGE, model=sim.model())
    with pytest.raises(ek.InputError, match="another process"):
        ek.scale.evaluate(ray.data.from_pandas(frame(1)), JUDGE, model=sim.model(extra_headers={"X-Key": KEY}))
