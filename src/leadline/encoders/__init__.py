"""Embedding, reranking, reading and entailment models, run by ONNX Runtime."""
