"""Convert a BERT-family checkpoint to an int8 ONNX graph of fused operators, without torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, deserialize

from leadline.core.errors import UnknownModelError
from leadline.encoders.deberta import add_deberta_encoder
from leadline.encoders.graph_builder import GraphBuilder
from leadline.encoders.inference import EncoderHead

_FLOAT_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2"}


def convert_to_onnx(
    checkpoint: Path, config: Mapping[str, Any], output_path: Path, head: EncoderHead
) -> None:
    """Write a graph that maps unpadded [batch, tokens] ids to the output of `head`."""
    try:
        if (positions := config.get("position_embedding_type", "absolute")) != "absolute":
            raise ValueError(f"its position_embedding_type is {positions}")
        is_deberta = config["model_type"] == "deberta-v2"
        epsilon = float(config.get("layer_norm_eps", 1e-12))
        graph = GraphBuilder(_read_weights(checkpoint), epsilon, is_scaled_per_token=is_deberta)
        add_encoder = add_deberta_encoder if is_deberta else _add_bert_encoder
        hidden = add_encoder(graph, config, is_first_token_only=head is EncoderHead.CLASSIFICATION)
        output = _add_head(graph, hidden, head, config["model_type"])
    except (SafetensorError, KeyError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UnknownModelError(
            f"Cannot use {checkpoint}: {cause}. Download it again, or name a directory that has "
            "the model as onnx/model.onnx."
        ) from error
    graph.save_model(output_path, output)


def _read_weights(checkpoint: Path) -> dict[str, NDArray[np.float32]]:
    weights = {}
    for name, tensor in deserialize(checkpoint.read_bytes()):  # type: ignore[no-untyped-call]
        if tensor["dtype"] == "BF16":  # NumPy lacks this type, which is a float32's upper half.
            values = (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4")
        elif tensor["dtype"] in _FLOAT_DTYPES:
            values = np.frombuffer(tensor["data"], _FLOAT_DTYPES[tensor["dtype"]])
        else:
            continue
        name = name.removeprefix("bert.").removeprefix("roberta.").removeprefix("deberta.")
        # The first BERT checkpoints name these as TensorFlow did.
        name = name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
        weights[name] = values.astype(np.float32, copy=False).reshape(tensor["shape"])
    return weights


def _add_bert_encoder(
    graph: GraphBuilder, config: Mapping[str, Any], *, is_first_token_only: bool
) -> str:
    position_ids = "position_ids"
    if config["model_type"] != "bert":  # RoBERTa's position ids start after its padding id.
        offset = graph.add_integers(config.get("pad_token_id", 1) + 1)
        position_ids = graph.add_node("Add", position_ids, offset)
    words = graph.add_embedding("word_embeddings", "input_ids")
    token_types = graph.add_embedding("token_type_embeddings", "token_type_ids")
    words = graph.add_node("Add", words, token_types)
    positions = graph.add_embedding("position_embeddings", position_ids)
    hidden = graph.add_skip_layer_norm("embeddings", words, positions)
    layer_count, head_count = config["num_hidden_layers"], config["num_attention_heads"]
    for index in range(layer_count):
        name, queries = f"encoder.layer.{index}", hidden
        if is_first_token_only and index == layer_count - 1:
            queries = graph.add_first_token(hidden)
        query = graph.add_linear(f"{name}.attention.self.query", queries)
        key = graph.add_linear(f"{name}.attention.self.key", hidden)
        value = graph.add_linear(f"{name}.attention.self.value", hidden)
        heads = graph.add_contrib_node(
            "MultiHeadAttention", query, key, value, num_heads=head_count
        )
        hidden = graph.add_layer_output(name, heads, queries)
    return hidden


def _add_head(graph: GraphBuilder, hidden: str, head: EncoderHead, model_type: str) -> str:
    if head is EncoderHead.EMBEDDING:
        return hidden
    if head is EncoderHead.QUESTION_ANSWERING:
        return graph.add_float_linear("qa_outputs", hidden)
    if model_type == "deberta-v2":
        pooled = graph.add_contrib_node("Gelu", graph.add_float_linear("pooler.dense", hidden))
        return graph.add_float_linear("classifier", pooled)
    pool = "pooler.dense" if model_type == "bert" else "classifier.dense"
    classifier = "classifier" if model_type == "bert" else "classifier.out_proj"
    return graph.add_linear(classifier, graph.add_node("Tanh", graph.add_linear(pool, hidden)))
