"""Run a BERT-family encoder with ONNX Runtime."""

import json
import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from enum import Enum
from functools import cached_property, partial
from itertools import batched, groupby
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from leadline.core.errors import InputError, UnknownModelError
from leadline.core.hub import resolve_model_directory
from leadline.encoders.assets import compute_fingerprint, ensure_asset_directory
from leadline.encoders.runtime import onnxruntime

logger = logging.getLogger(__name__)

FloatArray = NDArray[np.float32]

_SENTENCE_TRANSFORMERS_FILES = (
    "1_Pooling/config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "sentence_bert_config.json",
)
_SUPPORTED_MODULES = ("Transformer", "Pooling", "Normalize")
_LEGACY_POOLING_MODES = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
_BERT_MODEL_TYPES = ("bert", "roberta", "xlm-roberta", "deberta-v2")
_CONVERTED_FILE_NAME = "fused.onnx"
_MAX_SEQUENCE_TOKENS = 512
# The tokenizer would process an entire text before truncating it.
_MAX_CHARS_PER_TOKEN = 16
# Padding would change a text's int8 rounding, so only texts of equal length are batched.
_MAX_BATCHED_TOKENS = 6
_BATCH_SIZE = 64
_EMBEDDING_CACHE_SIZE = 20_000


class EncoderHead(Enum):
    """What a model outputs for one input. The value describes such a model in messages."""

    EMBEDDING = "an embedding model"
    """[tokens, width] hidden states."""
    CLASSIFICATION = "a cross-encoder"
    """[1, labels] logits."""
    QUESTION_ANSWERING = "an extractive question-answering model"
    """[tokens, 2] logits, for the start and the end of the answer."""

    @classmethod
    def parse_architectures(cls, architectures: str) -> EncoderHead:
        if "SequenceClassification" in architectures:
            return cls.CLASSIFICATION
        return cls.QUESTION_ANSWERING if "QuestionAnswering" in architectures else cls.EMBEDDING


class OnnxEncoder:
    """The model at the hub id or directory `name`. Threads may share it."""

    head = EncoderHead.EMBEDDING
    max_input_tokens = 256
    config_files: tuple[str, ...] = ("config.json",)

    def __init__(self, name: str) -> None:
        self.name = str(Path(name).resolve()) if Path(name).is_dir() else name
        self._directory = resolve_model_directory(
            name, required_pattern="tokenizer.json", patterns=self.config_files
        )
        self.config: dict[str, Any] = self._read_config("config.json")
        if self.head is not EncoderHead.parse_architectures(str(self.config.get("architectures"))):
            raise UnknownModelError(f"{name} is not {self.head.value}. Name a model of that type.")
        self._graph_file = self._resolve_graph_file(name, self.config)

    @cached_property
    def tokenizer(self) -> tokenizers.Tokenizer:
        tokenizer = tokenizers.Tokenizer.from_file(str(self._directory / "tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.max_input_tokens)
        tokenizer.encode_special_tokens = True
        return tokenizer

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        # One text per core is faster than splitting small matrices across cores.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        if self._graph_file.name == _CONVERTED_FILE_NAME:  # Its operators are fused already.
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(self._graph_file, options, ["CPUExecutionProvider"])

    def _read_config(self, file: str) -> Any:
        path = self._directory / file
        try:
            return json.loads(path.read_bytes()) if path.is_file() else {}
        except ValueError as error:
            raise UnknownModelError(f"{path} is not valid JSON. Download it again.") from error

    def _resolve_graph_file(self, name: str, config: dict[str, Any]) -> Path:
        """Return the converted checkpoint if it is convertible, else the model's own ONNX file."""
        files = ["onnx/model.onnx", "model.onnx"]
        if config.get("model_type") in _BERT_MODEL_TYPES and config.get("hidden_act") == "gelu":
            files.insert(0, "model.safetensors")
        for file in sorted(files, key=lambda file: not (self._directory / file).exists()):
            patterns = [f"{file}_data"] if file.endswith(".onnx") else []
            try:
                directory = resolve_model_directory(name, required_pattern=file, patterns=patterns)
            except InputError as error:
                logger.debug("Cannot use %s of %s: %s", file, name, error)
                continue
            self.fingerprint = compute_fingerprint(path := directory / file)
            if path.suffix == ".onnx":
                return path
            build = partial(self._convert_checkpoint, path, config)
            return ensure_asset_directory(f"{self.fingerprint}-int8", build) / _CONVERTED_FILE_NAME
        raise UnknownModelError(
            f"{name} has neither BERT-family safetensors nor onnx/model.onnx. "
            "Export it to ONNX or name another model."
        )

    def _convert_checkpoint(self, path: Path, config: dict[str, Any], directory: Path) -> None:
        from leadline.encoders.conversion import convert_to_onnx

        convert_to_onnx(path, config, directory / _CONVERTED_FILE_NAME, self.head)

    def _run_model(self, texts: Sequence[str] | Sequence[tuple[str, str]]) -> FloatArray:
        prefix = slice(_MAX_CHARS_PER_TOKEN * self.max_input_tokens)
        inputs = [t[prefix] if isinstance(t, str) else (t[0][prefix], t[1][prefix]) for t in texts]
        encodings = self.tokenizer.encode_batch_fast(inputs)
        order = sorted(range(len(texts)), key=lambda index: -len(encodings[index]))
        batches: list[Sequence[tokenizers.Encoding]] = []
        for length, group in groupby((encodings[index] for index in order), key=len):
            size = _BATCH_SIZE if length <= _MAX_BATCHED_TOKENS else 1
            batches += batched(group, size, strict=False)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            outputs = list(pool.map(partial(self._run_batch, self._session), batches))
        return np.concatenate(outputs)[np.argsort(order)]

    def run_encodings(self, encodings: Sequence[tokenizers.Encoding]) -> list[FloatArray]:
        """Return the output of `head` for each of `encodings`, computed on all cores."""
        run_session = partial(self._run_session, self._session)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return [output[0] for output in pool.map(run_session, ([e] for e in encodings))]

    def _run_batch(
        self, session: onnxruntime.InferenceSession, encodings: Sequence[tokenizers.Encoding]
    ) -> FloatArray:
        return self._pool_output(self._run_session(session, encodings))

    def _run_session(
        self, session: onnxruntime.InferenceSession, encodings: Sequence[tokenizers.Encoding]
    ) -> FloatArray:
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        inputs = {
            "input_ids": ids,
            "token_type_ids": np.array([encoding.type_ids for encoding in encodings], np.int64),
            "position_ids": np.indices(ids.shape, np.int64)[1],
            "attention_mask": np.ones_like(ids),
        }
        feed = {node.name: inputs[node.name] for node in session.get_inputs()}
        outputs: list[FloatArray] = session.run(None, feed)
        if self.head is EncoderHead.QUESTION_ANSWERING and len(outputs) > 1:
            return np.stack(outputs[:2], axis=-1)  # An exported model has two outputs.
        return outputs[0]

    def _pool_output(self, output: FloatArray) -> FloatArray:
        raise NotImplementedError


class Embedder(OnnxEncoder):
    """Produces unit vectors, so that a dot product is a cosine."""

    config_files = ("config.json", *_SENTENCE_TRANSFORMERS_FILES)

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._pooling_mode = self._read_pooling_mode()
        if max_tokens := self._read_config("sentence_bert_config.json").get("max_seq_length"):
            self.max_input_tokens = min(max_tokens, _MAX_SEQUENCE_TOKENS)
        prompts = self._read_config("config_sentence_transformers.json").get("prompts") or {}
        self._embedding_cache: dict[str, FloatArray] = {}
        self._query_prompt = prompts.get("query", "")
        self._text_prompt = prompts.get("document") or prompts.get("passage", "")

    def embed(self, texts: Sequence[str]) -> FloatArray:
        """Embed `texts` as documents. Return [texts, width]."""
        return self._run_model([self._text_prompt + text for text in texts])

    def embed_query(self, query: str) -> FloatArray:
        vector: FloatArray = self._run_model([self._query_prompt + query])[0]
        return vector

    def compute_similarities(self, query: str, texts: Sequence[str]) -> FloatArray:
        """Return each text's cosine to `query`. Vectors are cached, since queries share texts."""
        if len(self._embedding_cache) >= _EMBEDDING_CACHE_SIZE:
            self._embedding_cache = {}  # Not cleared, since another thread may be reading it.
        cache = self._embedding_cache
        prompted = [self._query_prompt + query, *(self._text_prompt + text for text in texts)]
        if uncached := list({text for text in prompted if text not in cache}):
            cache.update(zip(uncached, self._run_model(uncached), strict=True))
        vectors = np.stack([cache[text] for text in prompted])
        similarities: FloatArray = vectors[1:] @ vectors[0]
        return similarities

    def _pool_output(self, output: FloatArray) -> FloatArray:
        if output.ndim == 2:
            return normalize_vectors(output)
        if self._pooling_mode == "mean":
            return normalize_vectors(output.mean(axis=1))
        if self._pooling_mode == "max":
            return normalize_vectors(output.max(axis=1))
        return normalize_vectors(output[:, 0 if self._pooling_mode == "cls" else -1])

    def _read_pooling_mode(self) -> str:
        """Read either form that sentence-transformers saves, and reject what is not implemented."""
        config = self._read_config("1_Pooling/config.json")
        prefix = "pooling_mode_"
        flags = [k.removeprefix(prefix) for k, v in config.items() if k.startswith(prefix) and v]
        modes = config.get("pooling_mode") or [_LEGACY_POOLING_MODES.get(f, f) for f in flags]
        mode = (modes if isinstance(modes, str) else "+".join(modes)) or "mean"
        modules = [item["type"].rpartition(".")[2] for item in self._read_config("modules.json")]
        unsupported = [f"a {name} module" for name in modules if name not in _SUPPORTED_MODULES]
        if mode not in ("mean", "max", "cls", "lasttoken"):
            unsupported.append(f"pooling_mode {mode}")
        if unsupported:
            raise UnknownModelError(
                f"{self.name} has {unsupported[0]}, which is not supported. Name another model."
            )
        return mode


class Reranker(OnnxEncoder):
    head = EncoderHead.CLASSIFICATION
    _score_cache: tuple[str | None, dict[str, float]] = (None, {})

    def score(self, query: str, texts: Sequence[str]) -> FloatArray:
        """Return each text's relevance logit for `query`."""
        # The same question is often searched again at another budget.
        last_query, cache = self._score_cache
        cache = cache if query == last_query else {}
        if uncached := list({text for text in texts if text not in cache}):
            logits = self._run_model([(query, text) for text in uncached])
            cache.update(zip(uncached, logits, strict=True))
        self._score_cache = query, cache
        return np.array([cache[text] for text in texts], np.float32)

    def _pool_output(self, output: FloatArray) -> FloatArray:
        return output.reshape(len(output), -1)[:, -1]


def normalize_vectors(vectors: FloatArray) -> FloatArray:
    norms: FloatArray = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(norms, np.float32(1e-12))
