"""Ask each question of each file on standard input, with LlamaIndex's default query engine.

It keeps the defaults (chunks of 1,024 tokens, the top two), with BM25 in place of an embedder.
`prompt_tokens` runs it in the peers' Python: llamaindex_loop.py SERVER_URL QUESTIONS_JSON
"""

import json
import logging
import sys

import httpx
from llama_index.core import SimpleDirectoryReader
from llama_index.core.llms import CompletionResponse, LLMMetadata, MockLLM
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.retrievers.bm25 import BM25Retriever

client = httpx.Client(base_url=sys.argv[1], trust_env=False)


class ServedModel(MockLLM):
    @property
    def metadata(self):
        return LLMMetadata(context_window=32_768)

    def complete(self, prompt, **_):
        body = {"messages": [{"role": "user", "content": prompt}]}
        reply = client.post("/v1/chat/completions", json=body).json()
        return CompletionResponse(text=reply["choices"][0]["message"]["content"])


def main():
    logging.disable(logging.INFO)
    for line in sys.stdin:
        documents = SimpleDirectoryReader(input_files=[line.strip()]).load_data()
        nodes = SentenceSplitter().get_nodes_from_documents(documents)
        retriever = BM25Retriever.from_defaults(nodes=nodes, similarity_top_k=min(2, len(nodes)))
        engine = RetrieverQueryEngine.from_args(retriever, llm=ServedModel())
        for question in json.loads(sys.argv[2]):
            engine.query(question)
        print("done", flush=True)


if __name__ == "__main__":
    main()
