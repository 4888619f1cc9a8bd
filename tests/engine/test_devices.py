import copy

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from leadline.core.errors import InputError
from leadline.engine import config, fused_layers
from leadline.engine.attention import (
    DecodeStep,
    PrefillStep,
    SharedBlock,
    StepInput,
    pack_step_inputs,
)
from leadline.engine.config import Placement, resolve_placement
from leadline.engine.model_runner import ModelRunner
from leadline.engine.prefix_cache import KVBlock
from tests.engine.tiny import (
    assert_equals_generate,
    build_engine,
    build_tiny_model,
    generate_reference,
    sample_tokens,
)

DOCUMENTS = [sample_tokens(140, seed) for seed in (1, 2)]
PROMPTS = [text + sample_tokens(length, seed=length) for text in DOCUMENTS for length in (2, 9, 20)]


class OperationRecorder(TorchDispatchMode):
    """Emulates a CUDA graph: records operations and their arguments, but no Python code."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        assert all(isinstance(x, torch.Tensor) for x in tree_leaves(result)), "reads a value back"
        self.calls.append((operation, args, kwargs or {}, result))
        return result

    def replay(self, output):
        new_values = {}

        def get_new_value(value):
            return new_values.get(id(value), value)

        for operation, args, kwargs, result in self.calls:
            args, kwargs = tree_map(get_new_value, (args, kwargs))
            new_result = operation(*args, **kwargs)
            new_values.update(
                zip(map(id, tree_leaves(result)), tree_leaves(new_result), strict=True)
            )
        return new_values[id(output)]


def build_capture(graphs):
    def capture(run, _device):
        with OperationRecorder() as graph:
            output = run()
        graphs.append(graph)
        return lambda: graph.replay(output)

    return capture


@pytest.mark.parametrize("family", ["llama", "gemma3_text", "gpt2"])
def test_captured_step_replays_as_rows_finish_and_tails_grow(family):
    model, graphs = build_tiny_model(family), []
    engine = build_engine(model, capture=build_capture(graphs), speculates=False)
    assert_equals_generate(engine, model, PROMPTS[:2], 70)
    assert len(graphs) == 2
    eos_ids = [generate_reference(model, PROMPTS[row], 9)[step] for row, step in ((1, 2), (4, 5))]
    results = assert_equals_generate(engine, model, PROMPTS, 14, eos_ids)
    assert len({len(result.token_ids) for result in results}) > 2


def test_failed_capture_falls_back_to_eager_decoding(llama):
    attempts = []

    def capture(*_):
        attempts.append(1)
        raise RuntimeError("operation not permitted when stream is capturing")

    assert_equals_generate(build_engine(llama, capture=capture), llama, PROMPTS, 10)
    assert len(attempts) == 1


@torch.inference_mode()
def test_steps_keep_tensors_on_model_device():
    runner = ModelRunner(build_tiny_model("gemma3_text").to("meta"))
    block, positions = (
        KVBlock(0, runner.allocate_kv_states(60)),
        torch.arange(60, 90, device="meta"),
    )
    step = PrefillStep([block], runner.allocate_kv_states(30), positions, range(60, 90))
    runner.run_prefill(step, positions, positions)
    step_inputs = [StepInput(0, 0, 60, [1, 2, 3]), StepInput(2, 0, 0, [4])]
    inputs = pack_step_inputs(step_inputs).to("meta")
    step = DecodeStep(
        [SharedBlock(block, range(2))], runner.allocate_kv_states(8, 3), step_inputs, inputs
    )
    chosen = runner.predict_tokens(step, inputs[0], inputs[1], 4)
    assert (chosen.device.type, chosen.shape) == ("meta", (4,))


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen2", "qwen3", "smollm3"])
@pytest.mark.parametrize(
    "build_replacement", [fused_layers._build_cpu_replacement, fused_layers._build_cuda_replacement]
)
def test_fused_layers_match_original(family, build_replacement):
    if build_replacement is fused_layers._build_cpu_replacement and not fused_layers._can_pack(
        torch.float32
    ):
        pytest.skip("needs oneDNN on x86")
    model, tokens = build_tiny_model(family, mlp_bias=True), torch.tensor([DOCUMENTS[0]])
    with torch.inference_mode():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        changed = copy.deepcopy(model)
        fused_layers._replace_children(changed, build_replacement)
        kinds = {type(module) for module in changed.modules()}
        assert kinds & {fused_layers.PackedSwiGLU, torch.nn.RMSNorm}
        assert (fused_layers.FusedQKVAttention in kinds) == (
            build_replacement is fused_layers._build_cuda_replacement and family != "smollm3"
        )
        torch.testing.assert_close(changed(tokens).logits, model(tokens).logits, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("flags", "has_cuda", "expected"),
    [
        ({"avx2"}, False, Placement("cpu", "float32")),
        ({"avx2", "avx512_bf16"}, False, Placement("cpu", "bfloat16")),
        ({"avx2"}, True, Placement("cuda", "bfloat16")),
    ],
)
def test_default_dtype_depends_on_hardware(monkeypatch, flags, has_cuda, expected):
    monkeypatch.setattr(config, "get_cpu_flags", lambda: flags)
    monkeypatch.setattr(config, "_is_cuda_installed", lambda: has_cuda)
    assert resolve_placement() == expected
    assert resolve_placement("cpu", "fp32") == Placement("cpu", "float32")


@pytest.mark.parametrize("arguments", [("gpu", None), ("cuda:x", None), (None, "int4")])
def test_invalid_device_or_dtype_raises(arguments):
    with pytest.raises(InputError, match="must be"):
        resolve_placement(*arguments)
