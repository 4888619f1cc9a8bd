"""LlamaIndex and LangChain as rankers: each maps documents to a function from query to chunks.

A chunk is (file name, start, text). Chunks do not overlap, which would spend the budget twice.
`recall` runs this file in the peers' Python, with JSON on standard input and output.
"""

import json
import sys
from contextlib import redirect_stdout
from functools import cache

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
TOP_CHUNKS = 60


def _split_nodes(texts, chunk_tokens):
    from llama_index.core import Document
    from llama_index.core.node_parser import SentenceSplitter

    documents = [Document(text=text, id_=name) for name, text in texts.items()]
    return SentenceSplitter(chunk_size=chunk_tokens, chunk_overlap=0).get_nodes_from_documents(
        documents
    )


def _build_bm25(nodes):
    from llama_index.retrievers.bm25 import BM25Retriever

    return BM25Retriever.from_defaults(nodes=nodes, similarity_top_k=min(TOP_CHUNKS, len(nodes)))


def _build_ranker(retriever, nodes):
    names = {node.node_id: node.ref_doc_id for node in nodes}
    return lambda query: [
        (names[hit.node_id], hit.node.start_char_idx or 0, hit.node.text)
        for hit in retriever.retrieve(query)
    ]


def build_llamaindex_bm25(texts, chunk_tokens):
    nodes = _split_nodes(texts, chunk_tokens)
    return _build_ranker(_build_bm25(nodes), nodes)


@cache
def _load_llamaindex_embedder():
    from llama_index.embeddings.huggingface import HuggingFaceEmbedding

    return HuggingFaceEmbedding(EMBEDDER, embed_batch_size=32)


def build_llamaindex_fused(texts):
    from llama_index.core import VectorStoreIndex
    from llama_index.core.llms import MockLLM
    from llama_index.core.retrievers import QueryFusionRetriever

    nodes = _split_nodes(texts, 256)
    vectors = VectorStoreIndex(nodes, embed_model=_load_llamaindex_embedder())
    fused = QueryFusionRetriever(
        [_build_bm25(nodes), vectors.as_retriever(similarity_top_k=TOP_CHUNKS)],
        llm=MockLLM(),  # Never called: with one query, nothing is rewritten.
        mode="reciprocal_rerank",
        similarity_top_k=TOP_CHUNKS,
        num_queries=1,
        use_async=False,
    )
    return _build_ranker(fused, nodes)


@cache
def _load_langchain_embedder():
    from langchain_huggingface import HuggingFaceEmbeddings

    return HuggingFaceEmbeddings(model_name=EMBEDDER)


def _split_langchain_documents(texts):
    from langchain_text_splitters import RecursiveCharacterTextSplitter

    splitter = RecursiveCharacterTextSplitter(
        chunk_size=1000, chunk_overlap=0, add_start_index=True
    )
    return splitter.create_documents(list(texts.values()), [{"name": name} for name in texts])


def _get_langchain_chunk(hit):
    return hit.metadata["name"], hit.metadata["start_index"], hit.page_content


def build_langchain_bm25(texts):
    from langchain_community.retrievers import BM25Retriever

    retriever = BM25Retriever.from_documents(_split_langchain_documents(texts), k=TOP_CHUNKS)
    return lambda query: [*map(_get_langchain_chunk, retriever.invoke(query))]


def build_langchain_dense(texts):
    from langchain_core.vectorstores import InMemoryVectorStore

    documents = _split_langchain_documents(texts)
    store = InMemoryVectorStore.from_documents(documents, _load_langchain_embedder())
    return lambda query: [*map(_get_langchain_chunk, store.similarity_search(query, TOP_CHUNKS))]


def rank_queries(build, texts, queries):
    """Rank spans (file name, start, end) for each (query, file name). None is all files."""
    get_ranker = cache(lambda name: build({name: texts[name]} if name else texts))
    rankings = (get_ranker(name)(query) for query, name in queries)
    return [[(name, start, start + len(text)) for name, start, text in x] for x in rankings]


LEXICAL_PEERS = {
    "LlamaIndex, BM25, 128 tokens": lambda texts: build_llamaindex_bm25(texts, 128),
    "LlamaIndex, BM25, 256 tokens": lambda texts: build_llamaindex_bm25(texts, 256),
    "LangChain, BM25": build_langchain_bm25,
}
# These need llama-index-embeddings-huggingface and langchain-huggingface.
EMBEDDING_PEERS = {
    "LlamaIndex, BM25 and MiniLM fused": build_llamaindex_fused,
    "LangChain, MiniLM": build_langchain_dense,
}


def main():
    peer_name, texts, queries = json.load(sys.stdin)
    with redirect_stdout(sys.stderr):
        rankings = rank_queries((LEXICAL_PEERS | EMBEDDING_PEERS)[peer_name], texts, queries)
    json.dump(rankings, sys.stdout)


if __name__ == "__main__":
    main()
