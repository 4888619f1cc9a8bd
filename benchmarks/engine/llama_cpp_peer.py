"""Time a workload on llama.cpp, and print the seconds. `shared_prefix` runs this as a subprocess.

It needs a separate environment, with `gguf` and a compiled `llama-cpp-python`.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import gguf
import llama_cpp as llama
import numpy as np

from benchmarks.engine.shapes import MAX_POSITIONS, SHAPES, Workload

BATCH_TOKENS = 2048


def write_gguf(path: Path, shape_name: str, precision: str) -> None:
    shape = SHAPES[shape_name]
    hidden, intermediate, heads = (
        shape[key] for key in ("hidden_size", "intermediate_size", "num_attention_heads")
    )
    kv_width = hidden // heads * shape["num_key_value_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(MAX_POSITIONS)
    writer.add_embedding_length(hidden)
    writer.add_feed_forward_length(intermediate)
    writer.add_block_count(shape["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(shape["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_vocab_size(shape["vocab_size"])
    writer.add_tokenizer_model("none")

    layer = {
        "attn_norm": (hidden,),
        "attn_q": (hidden, hidden),
        "attn_k": (kv_width, hidden),
        "attn_v": (kv_width, hidden),
        "attn_output": (hidden, hidden),
        "ffn_norm": (hidden,),
        "ffn_gate": (intermediate, hidden),
        "ffn_up": (intermediate, hidden),
        "ffn_down": (hidden, intermediate),
    }
    sizes = {"token_embd": (shape["vocab_size"], hidden), "output_norm": (hidden,)}
    if not shape["tie_word_embeddings"]:
        sizes["output"] = sizes["token_embd"]
    for index in range(shape["num_hidden_layers"]):
        sizes |= {f"blk.{index}.{name}": size for name, size in layer.items()}
    random, kind = np.random.default_rng(0), gguf.GGMLQuantizationType[precision]
    for name, size in sizes.items():
        if len(size) == 1:
            writer.add_tensor(f"{name}.weight", np.ones(size, np.float32))
        else:
            weights = random.standard_normal(size, np.float32) * 0.02
            writer.add_tensor(f"{name}.weight", gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class Context:
    """Sequence 0 contains the document. Each question's sequence shares its KV cells."""

    def __init__(
        self, path: Path, workload: Workload, rows: int, flash: bool, on_gpu: bool
    ) -> None:
        model_settings = llama.llama_model_default_params()
        model_settings.n_gpu_layers = 999 if on_gpu else 0
        model = llama.llama_model_load_from_file(bytes(path), model_settings)
        settings = llama.llama_context_default_params()
        settings.n_ctx = workload.document_tokens + rows * (
            workload.question_tokens + workload.output_tokens
        )
        settings.n_batch, settings.n_seq_max, settings.kv_unified = BATCH_TOKENS, rows + 1, True
        settings.n_threads = settings.n_threads_batch = os.cpu_count()
        settings.flash_attn_type = int(flash)
        self._context = llama.llama_init_from_model(model, settings)
        self._batch = llama.llama_batch_init(BATCH_TOKENS, 0, 1)
        self._vocabulary = SHAPES[workload.shape]["vocab_size"]
        self.memory = llama.llama_get_memory(self._context)

    def decode_runs(
        self, runs: Sequence[Sequence[int]], position: int, first_sequence: int
    ) -> list[int]:
        """Append one run to each sequence, and return the token that follows each."""
        entries = [
            (token, position + offset, first_sequence + row, offset == len(run) - 1)
            for row, run in enumerate(runs)
            for offset, token in enumerate(run)
        ]
        chosen, batch = [], self._batch
        for first in range(0, len(entries), BATCH_TOKENS):
            part = entries[first : first + BATCH_TOKENS]
            batch.n_tokens = len(part)
            for i, entry in enumerate(part):
                batch.token[i], batch.pos[i], batch.seq_id[i][0], batch.logits[i] = entry
                batch.n_seq_id[i] = 1
            if status := llama.llama_decode(self._context, batch):
                raise RuntimeError(f"llama_decode returned {status}")
            for i in (i for i, entry in enumerate(part) if entry[3]):
                logits = llama.llama_get_logits_ith(self._context, i)
                chosen.append(int(np.ctypeslib.as_array(logits, (self._vocabulary,)).argmax()))
        return chosen


def time_workload(context: Context, workload: Workload, rows: int) -> float:
    document, questions = workload.sample_tokens()
    context.decode_runs([document[:32]], 0, 0)
    llama.llama_memory_seq_rm(context.memory, 0, -1, -1)
    started_s = time.perf_counter()
    context.decode_runs([document], 0, 0)
    for first in range(0, len(questions), rows):
        runs, position = questions[first : first + rows], len(document)
        for sequence in range(1, len(runs) + 1):
            llama.llama_memory_seq_rm(context.memory, sequence, -1, -1)
            llama.llama_memory_seq_cp(context.memory, 0, sequence, -1, -1)
        for _ in range(workload.output_tokens):
            chosen = context.decode_runs(runs, position, 1)
            runs, position = [[token] for token in chosen], position + len(runs[0])
    return time.perf_counter() - started_s


def main() -> None:
    request = json.loads(sys.argv[1])
    workload, rows = Workload(**request["work"]), request["rows"]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model.gguf"
        write_gguf(path, workload.shape, request["precision"])
        llama.llama_backend_init()
        context = Context(path, workload, rows, request["flash"], request["on_gpu"])
        print(time_workload(context, workload, rows))


if __name__ == "__main__":
    main()
