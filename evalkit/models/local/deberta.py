"""A DeBERTa-v3 classifier's forward pass, arranged for a CPU. It gives the logits of transformers, in less time.

A CPU is bound by arithmetic, and this spares it three kinds: inputs lie end to end with no padding, relative positions
are projected once and not in every call, and the last layer computes only the first token, which the classifier reads.
The attention is that of He et al., DeBERTa (ICLR 2021), equation 4.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor


def is_deberta_v3(config: Any) -> bool:
    """Whether this is the architecture that `PackedDeberta` computes. Other DeBERTas have other parts."""
    return bool(
        config.model_type == "deberta-v2"
        and config.relative_attention
        and getattr(config, "share_att_key", False)
        and sorted(config.pos_att_type or ()) == ["c2p", "p2c"]
        and not getattr(config, "conv_kernel_size", 0)
    )


class PackedDeberta:
    """Runs the layers of a loaded `DebertaV2ForSequenceClassification`, which stays as it is."""

    @torch.inference_mode()
    def __init__(self, module: Any) -> None:
        self._module, self._encoder = module, module.deberta.encoder
        self._head_count: int = module.config.num_attention_heads
        table = self._encoder.get_rel_embedding()
        self._span = len(table) // 2
        self._positions = [
            [self._heads(project(table)).contiguous() for project in (attention.query_proj, attention.key_proj)]
            for attention in (layer.attention.self for layer in self._encoder.layer)
        ]

    @torch.inference_mode()
    def logits(self, inputs: list[tuple[list[int], list[int] | None]]) -> Any:
        """A row of logits for each input, given as its token ids and its segment ids."""
        embedded = [
            self._module.deberta.embeddings(torch.tensor([ids]), torch.tensor([segments]) if segments else None)[0]
            for ids, segments in inputs
        ]
        distances = [(self._encoder.get_rel_pos(one)[0] + self._span).clamp(0, 2 * self._span - 1) for one in embedded]
        hidden, lengths = torch.cat(embedded), [len(one) for one in embedded]
        for layer, positions in zip(self._encoder.layer, self._positions, strict=True):
            attention = layer.attention.self
            keys, values = (
                self._heads(project(hidden)).split(lengths, 1) for project in (attention.key_proj, attention.value_proj)
            )
            if layer is self._encoder.layer[-1]:
                hidden = torch.stack([one[0] for one in hidden.split(lengths)])
                distances = [one[:1] for one in distances]
            queries = self._heads(attention.query_proj(hidden)).split([len(one) for one in distances], 1)
            context = [_attend(*one, *positions) for one in zip(queries, keys, values, distances, strict=True)]
            hidden = layer.attention.output(torch.cat(context).flatten(1), hidden)
            hidden = layer.output(layer.intermediate(hidden), hidden)
        return self._module.classifier(self._module.pooler(hidden[:, None]))

    def _heads(self, vectors: Tensor) -> Tensor:
        """From (tokens, width) to (heads, tokens, a head's width)."""
        return vectors.view(len(vectors), self._head_count, -1).transpose(0, 1)


def _attend(
    query: Tensor, key: Tensor, value: Tensor, distance: Tensor, position_query: Tensor, position_key: Tensor
) -> Tensor:
    """One input's attention, as (tokens, heads, a head's width). `distance` is each pair's row among the positions."""
    reached = slice(int(distance.min()), int(distance.max()) + 1)
    index = (distance - reached.start).expand(len(query), -1, -1)
    scores = query @ key.mT
    scores += (query @ position_key[:, reached].mT).gather(2, index)
    scores += (position_query[:, reached] @ key.mT).gather(1, index)
    return (scores.mul_((3 * query.shape[-1]) ** -0.5).softmax(-1) @ value).transpose(0, 1)
