"""Pretrained networks: loading one, turning text into its inputs, and running a batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from evalkit.core.errors import RowFailure, RunStopped, require

Vector = NDArray[np.float32]


@dataclass(slots=True, eq=False)
class Item:
    """One tokenised input of a network. `rails` are the replies that a `Generator` scores."""

    network: Network
    ids: list[int]
    segments: list[int] | None
    rails: tuple[str, ...] = ()


class Network:
    """Weights and their tokenizer. Only the worker thread touches one.

    Attributes:
        limit: The most tokens in one input.
        batch_tokens: The most tokens in a batch of several inputs.
        pads: Whether every input of a batch costs as much as the longest.
    """

    auto_class: ClassVar[str]
    pads = True

    def __init__(self, name: str) -> None:
        torch, transformers = require("torch", "local"), require("transformers", "local")
        self.name = name
        self.device, dtype, self.batch_tokens = hardware(torch)
        # A "[SEP]" or "</s>" in a cell is text, and must not act as a control token.
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name, split_special_tokens=True)
        loader = getattr(transformers, self.auto_class)
        self.module = loader.from_pretrained(name, dtype=dtype).to(self.device).eval()
        config = self.module.config
        positions = getattr(config, "max_position_embeddings", None)
        # T5's positions are relative, so it has no hard limit; its memory grows with the square of the length.
        self.limit: int = min(positions, self.tokenizer.model_max_length) if positions else 1024

    def item(self, text: str, pair: str | None = None, *, rails: tuple[str, ...] = ()) -> Item:
        """A text or a pair of texts as one input. One that does not fit fails the row, and is never cut."""
        encoded = self.tokenizer(text, pair, verbose=False)
        if (length := len(encoded["input_ids"])) > self.limit:
            raise RowFailure("too_long", f"{length:,} tokens, and {self.name} reads {self.limit:,} at once")
        return Item(self, encoded["input_ids"], encoded.get("token_type_ids"), rails)

    def windows(self, text: str, size: int, *, query: str | None = None) -> list[Item]:
        """Overlapping inputs that cover all of `text`, with about `size` of its tokens in each, after `query`."""
        length = len(self.tokenizer.tokenize(query, verbose=False)) if query else 0
        if length > (most := self.limit * 3 // 4):
            raise RowFailure("too_long", f"the question has {length:,} tokens, and the most is {most}")
        encoded = self.tokenizer(
            *([[text]] if query is None else [[query], [text]]),
            truncation="only_first" if query is None else "only_second",
            max_length=min(size + length, self.limit),
            stride=size // 8,
            return_overflowing_tokens=True,
        )
        segments = encoded.get("token_type_ids") or [None] * len(encoded["input_ids"])
        return [Item(self, ids, kinds) for ids, kinds in zip(encoded["input_ids"], segments, strict=True)]

    def run(self, items: Sequence[Item]) -> list[Vector]:
        """One output for each item. Padding is masked, so the other items do not change it."""
        import torch

        def padded(rows: list[list[int]], filler: int = 0) -> Any:
            width = max(map(len, rows))
            return torch.tensor([row + [filler] * (width - len(row)) for row in rows], device=self.device)

        inputs = {
            "input_ids": padded([item.ids for item in items], self.tokenizer.pad_token_id),
            "attention_mask": padded([[1] * len(item.ids) for item in items]),
        }
        if segments := [item.segments for item in items if item.segments]:
            inputs["token_type_ids"] = padded(segments)
        with torch.inference_mode():
            return list(self._forward(inputs, items[0].rails).float().cpu().numpy())

    def _forward(self, inputs: dict[str, Any], rails: tuple[str, ...]) -> Any:
        raise NotImplementedError


class Classifier(Network):
    """Gives a logit for each of its labels."""

    auto_class = "AutoModelForSequenceClassification"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        from evalkit.models.local.deberta import PackedDeberta, is_deberta_v3

        self.pads = not (self.device == "cpu" and is_deberta_v3(self.module.config))
        self._packed = None if self.pads else PackedDeberta(self.module)

    @property
    def labels(self) -> list[str]:
        """The labels, in lower case and in the order of the logits."""
        return [label.lower() for _, label in sorted(self.module.config.id2label.items())]

    def run(self, items: Sequence[Item]) -> list[Vector]:
        """The logits of each item. The other items do not change them."""
        if self._packed is None:
            return super().run(items)
        return list(self._packed.logits([(item.ids, item.segments) for item in items]).float().numpy())

    def _forward(self, inputs: dict[str, Any], rails: tuple[str, ...]) -> Any:
        return self.module(**inputs).logits


class Encoder(Network):
    """Gives the sum of a text's token vectors."""

    auto_class = "AutoModel"

    def _forward(self, inputs: dict[str, Any], rails: tuple[str, ...]) -> Any:
        return (self.module(**inputs).last_hidden_state.float() * inputs["attention_mask"][..., None]).sum(1)


class Generator(Network):
    """An encoder-decoder. Gives the log-probability of replying with each rail."""

    auto_class = "AutoModelForSeq2SeqLM"

    def _forward(self, inputs: dict[str, Any], rails: tuple[str, ...]) -> Any:
        import torch

        mask = inputs["attention_mask"]
        encoded = self.module.get_encoder()(input_ids=inputs["input_ids"], attention_mask=mask)
        scores = []
        for rail in rails:
            reply = torch.tensor([self.tokenizer(rail)["input_ids"]] * len(mask), device=self.device)
            logits = self.module(encoder_outputs=encoded, attention_mask=mask, labels=reply, use_cache=False).logits
            scores.append(logits.float().log_softmax(-1).gather(-1, reply[..., None]).sum((1, 2)))
        return torch.stack(scores, dim=1)


N = TypeVar("N", bound=Network)
_loaded: dict[tuple[type, str], Any] = {}


def load(kind: type[N], name: str) -> N:
    """The network with these weights, loaded once a process."""
    if (kind, name) not in _loaded:
        try:
            _loaded[kind, name] = kind(name)
        except (OSError, ValueError) as error:
            raise RunStopped(
                f"Cannot load the local model {name!r}. Its first use downloads it from Hugging Face, so check the "
                f"name and the connection, or give a folder that holds the weights. ({error})"
            ) from error
    network: N = _loaded[kind, name]
    return network


@cache
def config_of(name: str) -> Any:
    """The configuration of a model on Hugging Face or in a folder, without its weights."""
    return require("transformers", "local").AutoConfig.from_pretrained(name)


def is_generator(name: str) -> bool:
    """Whether these weights write text, as flan-t5 does, and do not classify it."""
    return bool(config_of(name).is_encoder_decoder) and not is_classifier(name)


def is_classifier(name: str) -> bool:
    """Whether these weights have a trained classification head."""
    return any(kind.endswith("ForSequenceClassification") for kind in config_of(name).architectures or ())


def hardware(torch: Any) -> tuple[str, Any, int]:
    """The device, the number type, and the tokens in a batch.

    bfloat16 is quick on a CPU with instructions for it and very slow on any other. Its rounding varies with a
    batch's shape, so there each input runs alone. A GPU needs batches, and therefore keeps to float32.
    """
    if torch.cuda.is_available():
        return "cuda", torch.float32, 16_384
    if torch.backends.mps.is_available():
        return "mps", torch.float32, 4096
    if torch.cpu._is_avx512_bf16_supported():
        return "cpu", torch.bfloat16, 0
    return "cpu", torch.float32, 512 * min(torch.get_num_threads(), 8)
