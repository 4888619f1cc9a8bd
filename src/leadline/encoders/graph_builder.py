"""Build an int8 ONNX graph of fused operators from named weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, external_data_helper, helper, numpy_helper

_WEIGHTS_FILE = "weights.bin"
# Larger tensors are external data, which is memory-mapped and loads several times faster.
_MAX_INLINE_BYTES = 65_535
_IR_VERSION = 9
_CONTRIB_DOMAIN = "com.microsoft"
_OPSET_VERSIONS = {"": 17, _CONTRIB_DOMAIN: 1}
# Seven bits, because processors without VNNI saturate on the full int8 range.
_WEIGHT_RANGE = 63
_INPUT_NAMES = ("input_ids", "token_type_ids", "position_ids")

Weights = Mapping[str, NDArray[np.float32]]


class GraphBuilder:
    """Builds a graph. Each `add_` method returns the name of its output, for use as an input.

    With `is_scaled_per_token`, each token's activations get their own int8 scale. DeBERTa needs
    that: a few tokens have such large values that one shared scale changes its predictions.
    """

    def __init__(self, weights: Weights, epsilon: float, *, is_scaled_per_token: bool) -> None:
        self._is_scaled_per_token = is_scaled_per_token
        self.weights = weights
        self.epsilon = epsilon
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def add_constant(self, values: NDArray[Any]) -> str:
        tensor = numpy_helper.from_array(values, f"constant{len(self._constants)}")
        if values.nbytes > _MAX_INLINE_BYTES:
            external_data_helper.set_external_data(tensor, _WEIGHTS_FILE)
        self._constants.append(tensor)
        return tensor.name

    def add_integers(self, *values: int) -> str:
        return self.add_constant(np.array(values, np.int64))

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_contrib_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.add_node(operator, *inputs, domain=_CONTRIB_DOMAIN, **attributes)

    def add_embedding(self, name: str, ids: str) -> str:
        table = self.add_constant(self.weights[f"embeddings.{name}.weight"].astype(np.float16))
        return self.add_node("Cast", self.add_node("Gather", table, ids), to=TensorProto.FLOAT)

    def add_first_token(self, value: str) -> str:
        return self.add_node("Gather", value, self.add_integers(0), axis=1)

    def add_linear(self, name: str, value: str) -> str:
        matrix = self.weights[f"{name}.weight"].T
        scales = np.maximum(np.abs(matrix).max(axis=0), 1e-8) / np.float32(_WEIGHT_RANGE)
        quantized = self.add_constant(np.round(matrix / scales).astype(np.int8))
        scale, bias = self.add_constant(scales), self.add_constant(self.weights[f"{name}.bias"])
        if not self._is_scaled_per_token:
            return self.add_contrib_node("DynamicQuantizeMatMul", value, quantized, scale, "", bias)
        peaks = self.add_node("ReduceMax", self.add_node("Abs", value), axes=[-1])
        peaks = self.add_node("Max", peaks, self.add_constant(np.array([1e-8], np.float32)))
        normalized = self.add_node("Div", value, peaks)
        product = self.add_contrib_node("DynamicQuantizeMatMul", normalized, quantized, scale)
        return self.add_node("Add", self.add_node("Mul", product, peaks), bias)

    def add_float_linear(self, name: str, value: str) -> str:
        product = self.add_node(
            "MatMul", value, self.add_constant(self.weights[f"{name}.weight"].T)
        )
        return self.add_node("Add", product, self.add_constant(self.weights[f"{name}.bias"]))

    def add_skip_layer_norm(self, name: str, value: str, skip: str) -> str:
        inputs = value, skip, *self.add_layer_norm_weights(name)
        return self.add_contrib_node("SkipLayerNormalization", *inputs, epsilon=self.epsilon)

    def add_layer_norm_weights(self, name: str) -> list[str]:
        parts = "weight", "bias"
        return [self.add_constant(self.weights[f"{name}.LayerNorm.{part}"]) for part in parts]

    def add_layer_output(self, name: str, heads: str, skip: str) -> str:
        """Add the rest of layer `name`: the projection of `heads` and the feed-forward block."""
        attended = self.add_linear(f"{name}.attention.output.dense", heads)
        hidden = self.add_skip_layer_norm(f"{name}.attention.output", attended, skip)
        expanded = self.add_linear(f"{name}.intermediate.dense", hidden)
        output = self.add_linear(f"{name}.output.dense", self.add_contrib_node("Gelu", expanded))
        return self.add_skip_layer_norm(f"{name}.output", output, hidden)

    def save_model(self, path: Path, output: str) -> None:
        shape = ["batch", "tokens"]
        inputs = [helper.make_tensor_value_info(n, TensorProto.INT64, shape) for n in _INPUT_NAMES]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, path.stem, inputs, outputs, self._constants)
        opsets = [helper.make_opsetid(*item) for item in _OPSET_VERSIONS.items()]
        # onnx would create it readable by its owner only, and a model cache may be shared.
        path.with_name(_WEIGHTS_FILE).touch()
        onnx.save(helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets), path)
