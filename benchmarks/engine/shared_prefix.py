"""Time many questions about one document, with prefill. Random weights, no network.

    python -m benchmarks.engine.shared_prefix [--job cpu|gpu|gpu-128k] [--sides SIDE...]

For llama.cpp, make an environment with `pip install gguf llama-cpp-python` (which compiles it)
and pass its interpreter as --llama-python.
"""

import argparse
import copy
import gc
import json
import subprocess
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig

from benchmarks.engine.shapes import SHAPES, Workload, build_random_model
from leadline.engine.config import GenerationOptions, GenerationOutput, resolve_placement
from leadline.engine.generation import Engine

JOBS = {
    "cpu": Workload("smollm2-135m", 4096, 32, 24, 32),
    "gpu": Workload("llama-8b", 32_768, 64, 32, 32),
    "gpu-128k": Workload("llama-8b", 131_072, 64, 32, 32),
}
Run = Callable[[Workload, list[int], list[list[int]]], list[list[int]]]


def build_leadline_runner(model: Any) -> Run:
    engine = Engine(model)

    def run(work: Workload, document: list[int], questions: list[list[int]]) -> list[list[int]]:
        prefix = np.array(document, dtype=np.int32)
        prompts: list[Any] = [np.append(prefix, question) for question in questions]
        results = list(engine.generate(prompts, GenerationOptions(work.output_tokens)))
        if failures := [result for result in results if not isinstance(result, GenerationOutput)]:
            raise failures[0].error
        return [result.token_ids for result in results if isinstance(result, GenerationOutput)]

    return run


def build_copied_cache_runner(model: Any) -> Run:
    """Prefill once, and copy the KV cache for each question."""

    @torch.inference_mode()
    def run(work: Workload, document: list[int], questions: list[list[int]]) -> list[list[int]]:
        cache = model(torch.tensor([document], device=model.device), logits_to_keep=1).cache
        outputs = []
        for question in questions:
            prompt = torch.tensor([document + question], device=model.device)
            settings = {"do_sample": False, "max_new_tokens": work.output_tokens}
            output = model.generate(prompt, cache=copy.deepcopy(cache), **settings)
            outputs.append(output[0, prompt.shape[1] :].tolist())
        return outputs

    return run


def build_batch_runner(model: Any) -> Run:
    def run(work: Workload, document: list[int], questions: list[list[int]]) -> list[list[int]]:
        settings = GenerationConfig(
            do_sample=False, max_new_tokens=work.output_tokens, eos_token_id=-1
        )
        results = model.generate_batch([document + question for question in questions], settings)
        return [result.generated_tokens for result in results.values()]

    return run


IN_PROCESS = {
    "leadline": build_leadline_runner,
    "transformers": build_copied_cache_runner,
    "generate_batch": build_batch_runner,
}
LLAMA_CPP = ("llama.cpp", "llama.cpp-batched")


def time_in_process(side: str, work: Workload, device: str, dtype: str, is_cold: bool) -> float:
    run = IN_PROCESS[side](build_random_model(work.shape, device, dtype))
    # Warm up with other tokens and another length, so that the timed run has no cache hit and
    # includes the GPU libraries' planning for its length.
    warmup = replace(work, document_tokens=work.document_tokens * 7 // 10)
    if device == "cpu":
        warmup = replace(work, document_tokens=64, output_tokens=2)
    if side != "leadline":
        warmup = replace(warmup, questions=2)
    if not is_cold:
        run(warmup, *warmup.sample_tokens(seed=1))
    tokens = work.sample_tokens()
    started_s = time.perf_counter()
    outputs = run(work, *tokens)
    elapsed_s = time.perf_counter() - started_s
    if [len(output) for output in outputs] != [work.output_tokens] * work.questions:
        raise RuntimeError(f"{side} generated fewer tokens than requested")
    return elapsed_s


def time_llama_cpp(side: str, work: Workload, device: str, options: argparse.Namespace) -> float:
    request = {
        "work": asdict(work),
        "rows": work.questions if side.endswith("batched") else 1,
        "precision": options.llama_precision,
        "flash": options.llama_flash,
        "on_gpu": device != "cpu",
    }
    command = [options.llama_python, "-m", "benchmarks.engine.llama_cpp_peer", json.dumps(request)]
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode:
        raise RuntimeError(finished.stderr[-2000:])
    return float(finished.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", choices=JOBS, default="cpu")
    parser.add_argument("--sides", nargs="+", choices=[*IN_PROCESS, *LLAMA_CPP])
    parser.add_argument("--shape", choices=SHAPES)
    parser.add_argument("--document-tokens", type=int)
    parser.add_argument("--questions", type=int)
    parser.add_argument("--device")
    parser.add_argument("--dtype")
    parser.add_argument("--cold", action="store_true", help="time the first job of the process")
    parser.add_argument("--llama-python")
    parser.add_argument("--llama-precision", default="BF16", choices=["BF16", "F16", "F32", "Q8_0"])
    parser.add_argument("--llama-flash", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()

    changes = {key: getattr(options, key) for key in ("shape", "document_tokens", "questions")}
    work = replace(JOBS[options.job], **{key: value for key, value in changes.items() if value})
    device = options.device or ("cpu" if options.job == "cpu" else "cuda")
    dtype = resolve_placement(device, options.dtype).dtype
    sides = options.sides or [
        "leadline",
        *(LLAMA_CPP if options.llama_python else ()),
        *{"cpu": ["transformers"], "gpu": ["transformers", "generate_batch"]}.get(options.job, ()),
    ]
    if set(sides) & set(LLAMA_CPP) and not options.llama_python:
        parser.error("llama.cpp needs --llama-python")
    is_cuda = device.startswith("cuda")
    hardware = torch.cuda.get_device_name(device) if is_cuda else device
    print(f"{work} on {hardware}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    for side in sides:
        if side in LLAMA_CPP:
            elapsed_s, note = time_llama_cpp(side, work, device, options), options.llama_precision
        else:
            elapsed_s, note = time_in_process(side, work, device, dtype, options.cold), dtype
            if is_cuda:
                note += f", peak {torch.cuda.max_memory_allocated(device) / 1e9:.1f} GB"
                gc.collect()
                torch.cuda.empty_cache()
                torch.cuda.reset_peak_memory_stats(device)
        print(f"{side:18} {elapsed_s:7.2f} s  {note}", flush=True)


if __name__ == "__main__":
    main()
