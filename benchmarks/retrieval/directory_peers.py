"""Rank chunks with each peer's BM25, for `directories`. It runs in the peers' environment.

Standard input is {"texts": {name: text}, "queries": [[query, [name, ...] or null], ...]}.
Standard output maps each peer to one list of [name, start, end] per query.
"""

import json
import re
import sys
from functools import cache, partial

from benchmarks.retrieval.peers import TOP_CHUNKS, build_llamaindex_bm25


def build_langchain_bm25(texts):
    from langchain_community.retrievers import BM25Retriever
    from langchain_text_splitters import RecursiveCharacterTextSplitter

    splitter = RecursiveCharacterTextSplitter(
        chunk_size=1000, chunk_overlap=0, add_start_index=True
    )
    chunks = splitter.create_documents(list(texts.values()), [{"name": name} for name in texts])
    # Its default splits on spaces and keeps case and punctuation, which scores lower.
    retriever = BM25Retriever.from_documents(
        chunks, k=TOP_CHUNKS, preprocess_func=lambda text: re.findall(r"\w+", text.lower())
    )
    return lambda query: [
        (hit.metadata["name"], hit.metadata["start_index"], hit.page_content)
        for hit in retriever.invoke(query)
    ]


BUILDERS = {
    "LlamaIndex, BM25, 256 tokens": partial(build_llamaindex_bm25, chunk_tokens=256),
    "LlamaIndex, BM25, 512 tokens": partial(build_llamaindex_bm25, chunk_tokens=512),
    "LangChain, BM25, 1,000 characters": build_langchain_bm25,
}


def rank_queries(build, texts, queries):
    get_ranker = cache(lambda names: build({name: texts[name] for name in names}))
    return [
        [(name, start, start + len(text)) for name, start, text in ranker(query)]
        for query, names in queries
        for ranker in [get_ranker(tuple(names or texts))]
    ]


def main():
    request = json.load(sys.stdin)
    results = {name: rank_queries(build, **request) for name, build in BUILDERS.items()}
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
