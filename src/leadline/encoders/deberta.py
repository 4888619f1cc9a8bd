"""The layers of DeBERTa-v2 and v3, whose attention has terms for relative positions."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leadline.encoders.graph_builder import GraphBuilder

# The values of every published DeBERTa-v3 checkpoint. Others select different computations.
_REQUIRED_CONFIG = {
    "relative_attention": True,
    "share_att_key": True,
    "position_biased_input": False,
    "norm_rel_ebd": "layer_norm",
    "type_vocab_size": 0,
}


def add_deberta_encoder(
    graph: GraphBuilder, config: Mapping[str, Any], *, is_first_token_only: bool
) -> str:
    """Add the embeddings and layers to `graph`. Return the name of the last hidden states."""
    for key, expected in _REQUIRED_CONFIG.items():
        if config.get(key) != expected:
            raise ValueError(f"its {key} is {config.get(key)}, expected {expected}")
    if config.get("conv_kernel_size") or not all(
        term in config["pos_att_type"] for term in ("c2p", "p2c")
    ):
        raise ValueError("its conv_kernel_size or pos_att_type is not supported")
    words = graph.add_embedding("word_embeddings", "input_ids")
    norm_weights = graph.add_layer_norm_weights("embeddings")
    hidden = graph.add_node("LayerNormalization", words, *norm_weights, epsilon=graph.epsilon)
    attention = _RelativeAttention(graph, config)
    layer_count = config["num_hidden_layers"]
    for index in range(layer_count):
        is_reduced = is_first_token_only and index == layer_count - 1
        queries = graph.add_first_token(hidden) if is_reduced else hidden
        heads = attention.add_heads(f"encoder.layer.{index}", queries, hidden, is_reduced)
        hidden = graph.add_layer_output(f"encoder.layer.{index}", heads, queries)
    return hidden


class _RelativeAttention:
    """Disentangled attention (He et al. 2021), as a bias of ordinary multi-head attention."""

    def __init__(self, graph: GraphBuilder, config: Mapping[str, Any]) -> None:
        self._graph, self._head_count = graph, config["num_attention_heads"]
        self._scale = 1 / math.sqrt(3 * config["hidden_size"] / self._head_count)
        table = graph.weights["encoder.rel_embeddings.weight"]
        table = table - table.mean(axis=1, keepdims=True)
        table /= np.sqrt(table.var(axis=1, keepdims=True) + graph.epsilon)
        self._embeddings = (
            table * graph.weights["encoder.LayerNorm.weight"]
            + graph.weights["encoder.LayerNorm.bias"]
        )

        max_distance = config["max_position_embeddings"]
        if config.get("max_relative_positions", -1) > 0:
            max_distance = config["max_relative_positions"]
        buckets = _compute_buckets(config["position_buckets"], max_distance)
        rows = graph.add_node("Unsqueeze", "position_ids", graph.add_integers(1, 3))
        columns = graph.add_node("Unsqueeze", "position_ids", graph.add_integers(1, 2))
        distances = graph.add_node("Sub", rows, columns)
        indices = graph.add_node("Gather", graph.add_constant(buckets), distances)
        # A short input uses few of the embeddings, so only those are multiplied.
        first, last = (
            graph.add_node("Reshape", graph.add_node(operator, indices), graph.add_integers(1))
            for operator in ("ReduceMin", "ReduceMax")
        )
        self._range = first, graph.add_node("Add", last, graph.add_integers(1))
        repeats = graph.add_integers(1, self._head_count, 1, 1)
        # [batch, heads, queries, keys]
        self._indices = graph.add_node("Expand", graph.add_node("Sub", indices, first), repeats)
        self._key_indices = graph.add_node("Transpose", self._indices, perm=[0, 1, 3, 2])

    def add_heads(self, layer: str, queries: str, hidden: str, is_first_token_only: bool) -> str:
        graph, name = self._graph, f"{layer}.attention.self"
        query = graph.add_linear(f"{name}.query_proj", queries)
        key = graph.add_linear(f"{name}.key_proj", hidden)
        value = graph.add_linear(f"{name}.value_proj", hidden)
        indices, key_indices = self._indices, self._key_indices
        if is_first_token_only:
            indices = graph.add_node("Gather", indices, graph.add_integers(0), axis=2)
            key_indices = graph.add_node("Gather", key_indices, graph.add_integers(0), axis=3)
        query_scores = self._add_position_scores(query, f"{name}.key_proj", indices)
        key_scores = self._add_position_scores(key, f"{name}.query_proj", key_indices)
        key_scores = graph.add_node("Transpose", key_scores, perm=[0, 1, 3, 2])
        inputs = query, key, value, "", "", graph.add_node("Add", query_scores, key_scores)
        return graph.add_contrib_node(
            "MultiHeadAttention", *inputs, num_heads=self._head_count, scale=self._scale
        )

    def _add_position_scores(self, content: str, projection: str, indices: str) -> str:
        """Score [batch, tokens, width] `content` against the projected embeddings at `indices`."""
        graph = self._graph
        projected = self._embeddings @ graph.weights[f"{projection}.weight"].T
        projected = (projected + graph.weights[f"{projection}.bias"]) * np.float32(self._scale)
        by_head = projected.reshape(len(projected), self._head_count, -1).transpose(1, 2, 0)
        table = graph.add_constant(np.ascontiguousarray(by_head, np.float32))
        positions = graph.add_node("Slice", table, *self._range, graph.add_integers(2))
        heads = graph.add_node("Reshape", content, graph.add_integers(0, 0, self._head_count, -1))
        heads = graph.add_node("Transpose", heads, perm=[0, 2, 1, 3])
        scores = graph.add_node("MatMul", heads, positions)
        return graph.add_node("GatherElements", scores, indices, axis=3)


def _compute_buckets(bucket_count: int, max_distance: int) -> NDArray[np.int64]:
    """Map each distance to its embedding. A negative distance indexes from the end."""
    distances = np.concatenate([np.arange(max_distance), np.arange(-max_distance, 0)])
    middle, sizes = bucket_count // 2, np.abs(distances)
    ratios = np.log(np.maximum(sizes, middle) / middle) / np.log((max_distance - 1) / middle)
    logarithmic = (np.ceil(ratios * (middle - 1)) + middle) * np.sign(distances)
    buckets = np.where(sizes <= middle, distances, logarithmic) + bucket_count
    return np.asarray(np.clip(buckets, 0, 2 * bucket_count - 1), np.int64)
