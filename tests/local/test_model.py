"""What holds for every local judge: checks, the cache key, batching and cancelling."""

import asyncio
import pickle
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

import evalkit as ek
from evalkit.core.messages import Request
from evalkit.models.local import networks, worker
from evalkit.models.local.entailment import ENTAILER

SENTIMENT = ek.Template("Review: {review}\nWhat is the sentiment?", ["positive", "very negative"])
ROW = {"input": "Who?", "reference": "Ann sang.", "output": "Ann sang."}


def test_any_template_with_rails_is_served_and_a_long_row_fails_alone():
    rows = [{"review": "I loved every minute."}, {"review": "Awful. " * 2000}, {"review": "A dreadful waste of time."}]

    judged = ek.llm_classify(rows, SENTIMENT, model="local", progress=False)

    assert [row["label"] for row in judged] == ["positive", None, "very negative"]
    assert judged[1]["error"].startswith("too_long")
    assert judged[0]["model"] == "local:google/flan-t5-base"


def test_rails_that_the_model_cannot_spell_are_not_guessed():
    with pytest.raises(ek.RunStopped, match="cannot tell the rails"):
        ek.llm_classify([{"review": "Fine."}], SENTIMENT, ["好", "坏"], model="local", progress=False)


def test_the_cache_key_follows_what_the_model_reads():
    def cached(template=SENTIMENT, **options):
        return ek.llm_classify([{"review": "Fine."}], template, model="local", progress=False, **options)[0]["cached"]

    assert [cached(), cached(), cached(provide_explanation=True)] == [False, True, True]
    assert not cached(system_instruction="Be harsh.")
    assert not cached(SENTIMENT.replace(text="Is {review} kind?"))


def test_weights_fields_and_task_each_change_the_identity():
    def identity(name=None, template=ek.templates.HALLUCINATION, **changes):
        return ek.LocalModel(name).identity(Request([], ROW | changes, template))

    variants = [
        identity(),
        identity("other/weights"),
        identity(output="Bo sang."),
        identity(reference=["Ann sang."]),
        identity(reference="[1] Ann sang."),
        identity(template=ek.templates.CORRECTNESS),
    ]
    assert len(set(variants)) == len(variants)


def test_a_model_pickles_and_is_built_without_torch():
    assert pickle.loads(pickle.dumps(ek.LocalModel("some/weights"))).name == "local:some/weights"
    code = """
import sys, evalkit as ek
from evalkit.models.local import has_keyless_default
assert ek.LocalModel() and has_keyless_default(ek.templates.HALLUCINATION) and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_what_cannot_be_served_is_refused_before_any_row(monkeypatch, tmp_path):
    with pytest.raises(ek.InputError, match="cannot write text"):
        ek.llm_generate([ROW], "Reply to {input}", model="local")
    with pytest.raises(ek.InputError, match='"entailment" label'):
        ek.llm_classify([ROW], ek.templates.HALLUCINATION, model=ek.LocalModel("cross-encoder/ms-marco-MiniLM-L6-v2"))
    with pytest.raises(ek.InputError, match="Cannot find the model"):
        ek.llm_classify([ROW], ek.templates.HALLUCINATION, model=ek.LocalModel(tmp_path))
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ImportError, match="'local' extra"):
        ek.llm_classify([ROW], ek.templates.HALLUCINATION)


def test_weights_that_do_not_load_stop_the_run(tmp_path):
    networks.config_of(ENTAILER).save_pretrained(tmp_path)

    with pytest.raises(ek.RunStopped, match="Cannot load the local model"):
        ek.llm_classify([ROW | {"output": "Bo sang."}], ek.templates.HALLUCINATION, model=ek.LocalModel(tmp_path))


@pytest.mark.parametrize(
    ("cuda", "native", "expected"),
    [(True, True, ("cuda", "float32")), (False, True, ("cpu", "bfloat16")), (False, False, ("cpu", "float32"))],
)
def test_the_device_and_number_type_suit_the_hardware(monkeypatch, cuda, native, expected):
    import torch

    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)

    assert networks.hardware(torch)[:2] == (expected[0], getattr(torch, expected[1]))


@pytest.fixture
def gated():
    """A network that echoes each input's length, and holds its first batch until the test lets it go."""
    network = SimpleNamespace(batch_tokens=400, pads=True, batches=[])
    network.entered, network.gate = threading.Event(), threading.Event()

    def run(items):
        network.entered.set()
        assert network.gate.wait(60)
        network.batches.append([len(item.ids) for item in items])
        return network.batches[-1]

    def row(length):
        return (yield [networks.Item(network, [0] * length, None)])[0]

    network.run, network.submit = run, lambda length: worker.submit(row(length))
    network.submit(1)
    assert network.entered.wait(60)
    yield network
    network.gate.set()


@pytest.mark.parametrize(
    ("pads", "batches"), [(True, [[150, 149], [148], [22, 21, 20]]), (False, [[150, 149], [148, 22, 21, 20]])]
)
def test_waiting_rows_are_batched_by_length_and_each_gets_its_own_output(gated, pads, batches):
    gated.pads = pads
    lengths = [20, 150, 21, 149, 22, 148]
    futures = [gated.submit(length) for length in lengths]
    gated.gate.set()

    assert [future.result() for future in futures] == lengths
    assert gated.batches[1:] == batches


def test_early_rows_are_released_before_later_ones_run(gated):
    seen = []
    futures = [gated.submit(100) for _ in range(400)]
    futures[0].add_done_callback(lambda _: seen.append(len(gated.batches)))
    gated.gate.set()

    futures[-1].result()
    assert seen[0] <= 5 < 100 < len(gated.batches)


def test_a_cancelled_request_is_never_run(gated, monkeypatch):
    loaded = []
    monkeypatch.setattr("evalkit.models.local.instructed.load", lambda *given: loaded.append(given))

    async def cancel():
        task = asyncio.ensure_future(ek.LocalModel().answer(Request([], {"review": "Fine."}, SENTIMENT)))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel())
    last = gated.submit(7)
    gated.gate.set()

    assert last.result() == 7
    assert not loaded
