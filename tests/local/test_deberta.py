"""The packed forward pass of DeBERTa gives the logits of plain transformers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.models.local import networks
from evalkit.models.local.entailment import ENTAILER

TINY = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_hidden_layers": 3}
TINY |= {"pooler_hidden_size": 16, "max_position_embeddings": 64, "position_buckets": 16, "initializer_range": 0.4}


def plain_logits(module, item):
    import torch

    inputs = {"input_ids": item.ids, "token_type_ids": item.segments}
    with torch.inference_mode():
        return module(**{name: torch.tensor([row]) for name, row in inputs.items() if row}).logits[0].tolist()


@pytest.fixture
def float32_cpu(monkeypatch):

    monkeypatch.setattr(networks, "hardware", lambda torch: ("cpu", torch.float32, 512))


def test_the_default_weights_give_the_same_logits(float32_cpu):
    network = networks.Classifier(ENTAILER)
    items = [network.item("Ann sang in the hall. " * repeats, "Somebody sang.") for repeats in (1, 45, 0)]

    assert not network.pads
    for item, logits in zip(items, network.run(items), strict=True):
        assert logits.tolist() == pytest.approx(plain_logits(network.module, item), abs=1e-4)


@pytest.mark.parametrize(
    ("changes", "packed"),
    [
        ({}, True),
        ({"num_hidden_layers": 1}, True),
        ({"position_buckets": -1, "max_relative_positions": 8, "norm_rel_ebd": "none"}, True),
        ({"position_biased_input": True, "type_vocab_size": 2, "embedding_size": 8}, True),
        ({"share_att_key": False}, False),
        ({"pos_att_type": ["c2p"]}, False),
        ({"conv_kernel_size": 3}, False),
        ({"relative_attention": False}, False),
    ],
)
def test_other_debertas_give_the_same_logits_in_any_batch(float32_cpu, monkeypatch, tmp_path, changes, packed):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(ENTAILER, **TINY)
    config.update(changes)
    plain = transformers.DebertaV2ForSequenceClassification(config).eval()
    plain.save_pretrained(tmp_path)
    tokenizer = networks.load(networks.Classifier, ENTAILER).tokenizer
    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", lambda *_, **__: tokenizer)
    network = networks.Classifier(str(tmp_path))
    assert network.pads is not packed

    @settings(max_examples=10, deadline=None, derandomize=True)
    @given(st.lists(st.integers(1, 64), min_size=1, max_size=4))
    def check(lengths):
        ids = [torch.randint(1, 50, [length]).tolist() for length in lengths]
        items = [networks.Item(network, row, [token % 2 for token in row]) for row in ids]
        for item, logits in zip(items, network.run(items), strict=True):
            assert logits.tolist() == pytest.approx(plain_logits(plain, item), abs=1e-3)

    check()
