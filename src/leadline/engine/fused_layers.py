"""Replace a model's layers with faster, equivalent ones."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from leadline.engine.config import get_cpu_flags

_onednn = torch.ops.mkldnn
_PACKING_BATCH_SIZE = 256
_MMAP_THRESHOLD_BYTES = 31 << 20
_FAMILIES = ("Llama", "Mistral", "Qwen2", "Qwen3")
_FUSABLE_ATTENTION_CLASSES = {f"{family}Attention" for family in _FAMILIES}
_SWIGLU_CLASSES = {f"{family}MLP" for family in (*_FAMILIES, "SmolLM3")}
_RMS_NORM_CLASSES = {f"{family}RMSNorm" for family in (*_FAMILIES, "SmolLM3")}


class PackedLinear(nn.Module):
    """A linear layer with weights prepacked for oneDNN, which otherwise reorders them per call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = _onednn._reorder_linear_weight(linear.weight.detach(), _PACKING_BATCH_SIZE)
        self.bias = linear.bias

    def forward(self, x: Tensor, activation: str = "none") -> Tensor:
        y: Tensor = _onednn._linear_pointwise.default(x, self.packed, self.bias, activation, [], "")
        return y

    def forward_and_multiply(self, x: Tensor, factor: Tensor) -> Tensor:
        y: Tensor = _onednn._linear_pointwise.binary(x, factor, self.packed, self.bias, "mul")
        return y


class PackedSwiGLU(nn.Module):
    """down(swish(gate(x)) * up(x)), with both elementwise operations fused into the matmuls."""

    def __init__(self, mlp: Any) -> None:
        super().__init__()
        self.gate, self.up, self.down = map(
            PackedLinear, (mlp.gate_proj, mlp.up_proj, mlp.down_proj)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.down.forward(self.up.forward_and_multiply(x, self.gate.forward(x, "swish")))


class FusedQKVAttention(nn.Module):
    """One matmul for queries, keys and values, and RoPE with half the memory traffic."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        parts = (attention.q_proj, attention.k_proj, attention.v_proj)
        self._heads = [part.out_features // attention.head_dim for part in parts]
        self.weight = nn.Parameter(torch.cat([x.weight for x in parts]))
        has_bias = parts[0].bias is not None
        self.bias = nn.Parameter(torch.cat([x.bias for x in parts])) if has_bias else None
        del attention.q_proj, attention.k_proj, attention.v_proj
        self.inner: Any = attention

    def forward(
        self,
        hidden_states: Tensor,
        position_embeddings: tuple[Tensor, Tensor],
        attention_mask: Any,
        **options: Any,
    ) -> tuple[Tensor, None]:
        inner, qkv = self.inner, nn.functional.linear(hidden_states, self.weight, self.bias)
        heads = qkv.view(*qkv.shape[:2], -1, inner.head_dim)
        query, key, value = heads.split_with_sizes(self._heads, dim=2)
        if hasattr(inner, "q_norm"):
            query, key = inner.q_norm(query), inner.k_norm(key)
        cos, sin = (x[:, :, None] for x in position_embeddings)
        query, key = _apply_rope(query, cos, sin), _apply_rope(key, cos, sin)
        inputs = (x.transpose(1, 2) for x in (query, key, value))
        attend = ALL_ATTENTION_FUNCTIONS[inner.config._attn_implementation]
        output, _ = attend(inner, *inputs, attention_mask, scaling=inner.scaling, **options)
        return inner.o_proj(output.flatten(2)), None


def _apply_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotate x: [batch, tokens, heads, dim]. cos, sin: [batch, tokens, 1, dim], halves equal."""
    rotated, half = x * cos, x.shape[-1] // 2
    rotated[..., :half].addcmul_(x[..., half:], sin[..., :half], value=-1)
    rotated[..., half:].addcmul_(x[..., :half], sin[..., :half])
    return rotated


def optimize_layers(model: Any) -> None:
    if model.device.type == "cuda":
        _replace_children(model, _build_cuda_replacement)
    elif model.device.type == "cpu" and _can_pack(model.dtype):
        _replace_children(model, _build_cpu_replacement)
        # Freeing a block of this size raises glibc's mmap threshold. Otherwise each activation
        # is unmapped when freed, and page faults take a sixth of the prefill time.
        torch.empty(_MMAP_THRESHOLD_BYTES, dtype=torch.uint8)


def _can_pack(dtype: torch.dtype) -> bool:
    if not (torch.backends.mkldnn.is_available() and "avx2" in get_cpu_flags()):  # type: ignore[no-untyped-call]
        return False
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and _onednn._is_mkldnn_bf16_supported()
    )


def _replace_children(module: nn.Module, build_replacement: Any) -> None:
    for name in [name for name, _ in module.named_children()]:
        child = getattr(module, name)
        if (replacement := build_replacement(child)) is None:
            _replace_children(child, build_replacement)
        else:
            setattr(module, name, replacement)


def _build_cpu_replacement(module: Any) -> nn.Module | None:
    # Match exact types: a subclass may be quantized or have an adapter.
    if type(module) is nn.Linear:
        return PackedLinear(module)
    if type(module).__name__ in _SWIGLU_CLASSES and module.config.hidden_act == "silu":
        projections = (module.gate_proj, module.up_proj, module.down_proj)
        if all(type(projection) is nn.Linear for projection in projections):
            return PackedSwiGLU(module)
    return None


def _build_cuda_replacement(module: Any) -> nn.Module | None:
    if type(module).__name__ in _FUSABLE_ATTENTION_CLASSES:
        projections = (module.q_proj, module.k_proj, module.v_proj)
        if all(type(projection) is nn.Linear for projection in projections):
            _replace_children(module, _build_cuda_replacement)
            return FusedQKVAttention(module)
    # On CUDA, torch's RMSNorm is one kernel; transformers' is seven, mostly in float32.
    if type(module).__name__ not in _RMS_NORM_CLASSES:
        return None
    norm = nn.RMSNorm(module.weight.shape, module.variance_epsilon, device="meta")
    norm.weight = module.weight
    return norm
