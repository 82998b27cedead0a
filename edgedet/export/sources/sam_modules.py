"""SAM's layers, arranged for static graphs. They compute what transformers' own arrangement does."""

from __future__ import annotations

from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Iterator
from unittest.mock import patch

from edgedet.export.sources.capture import torch
from edgedet.runtime.decoders.prompted import FILLER

# Added to a place's attention logits. The softmax makes it 0, and it still fits 16 bits.
_IGNORED = -1e4
# Attention over more tokens than this runs head by head.
_MANY_TOKENS = 1024


class Encoder(torch.nn.Module):  # type: ignore[name-defined]
    def __init__(self, network: Any):
        super().__init__()
        self.network = network

    def forward(self, image: Any) -> list[Any]:
        embeddings = self.network.get_image_embeddings(image)
        return [embeddings] if torch.is_tensor(embeddings) else embeddings


class PromptHead(torch.nn.Module):  # type: ignore[name-defined]
    """From a fixed number of places, of which attention ignores the empty ones, to all four masks and scores."""

    def __init__(self, network: Any):
        super().__init__()
        self.encoder, self.decoder = network.prompt_encoder, network.mask_decoder
        self.positions = network.get_image_wide_positional_embeddings()
        tables = [*self.encoder.point_embed.parameters(), self.encoder.not_a_point_embed.weight]
        self.roles = torch.cat(tables)

    def forward(self, inputs: tuple[Any, ...]) -> tuple[Any, Any]:
        points, roles, *embeddings = inputs
        *details, image = (embedding.permute(0, 3, 1, 2) for embedding in embeddings)
        places = self.encoder.shared_embedding((points + 0.5) / self.encoder.input_image_size)
        tokens = places * roles[..., :FILLER].sum(2, keepdim=True) + roles @ self.roles
        dense = self.encoder.no_mask_embed.weight.reshape(1, -1, 1, 1)
        extra = {"high_resolution_features": details} if details else {}
        with ExitStack() as changes:
            ignore = partial(_ignore_places, (1 - roles.sum(2)) * _IGNORED)
            for layer in self.decoder.transformer.layers:
                for attention in (layer.self_attn, layer.cross_attn_image_to_token):
                    changes.enter_context(attention.register_forward_pre_hook(ignore, with_kwargs=True))
            # The runtime makes this choice. What the two calls share is computed once in the graph.
            changes.enter_context(
                patch.object(self.decoder, "dynamic_multimask_via_stability", False, create=True)
            )
            single, several = (
                self.decoder(image, self.positions, tokens[None], dense, multimask, **extra)
                for multimask in (False, True)
            )
        return torch.cat([single[0][0], several[0][0]], 1), torch.cat([single[1][0], several[1][0]], 1)


def _ignore_places(penalty: Any, attention: Any, arguments: Any, named: dict[str, Any]) -> Any:
    own_tokens = torch.zeros(1, int(named["key"].shape[2]) - int(penalty.shape[1]))
    return arguments, {**named, "attention_similarity": torch.cat([own_tokens, penalty], 1)[None, None]}


@contextmanager
def lean_attention(network: Any) -> Iterator[None]:
    """The first SAM's attention with no Einsum, and with 64 MB of logits at a time in place of 800."""
    with ExitStack() as changes:
        for layer in network.modules():
            if hasattr(layer, "rel_pos_h"):
                changes.enter_context(patch.object(layer, "forward", partial(_attend, layer)))
        yield


def _attend(layer: Any, hidden_states: Any) -> tuple[Any, None]:
    windows, height, width, channels = map(int, hidden_states.shape)
    tokens, heads = height * width, layer.num_attention_heads
    query, key, value = (
        part.reshape(windows, tokens, heads, -1).transpose(1, 2).reshape(windows * heads, tokens, -1)
        for part in layer.qkv(hidden_states).split(channels, 3)
    )
    cells = query.reshape(-1, height, width, channels // heads)
    by_row = cells @ layer.get_rel_pos(height, height, layer.rel_pos_h).transpose(1, 2)
    by_column = cells.transpose(1, 2) @ layer.get_rel_pos(width, width, layer.rel_pos_w).transpose(1, 2)
    parts = (
        query * layer.scale,
        key,
        value,
        by_row.reshape(-1, tokens, height, 1),
        by_column.transpose(1, 2).reshape(-1, tokens, 1, width),
    )
    step = 1 if tokens > _MANY_TOKENS else windows * heads
    results = []
    for queries, keys, values, rows, columns in zip(*(part.split(step) for part in parts)):
        logits = (queries @ keys.transpose(1, 2)).reshape(step, tokens, height, width) + rows + columns
        results.append(logits.reshape(step, tokens, tokens).softmax(2) @ values)
    mixed = torch.cat(results).reshape(windows, heads, tokens, -1).transpose(1, 2)
    return layer.proj(mixed.reshape(windows, height, width, channels)), None
