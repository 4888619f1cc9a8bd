"""Run a peer from process start to its first result or prompt, with BM25, its fastest option.

python peer_commands.py llamaindex|langchain search|prompt QUESTION PATH SAVED_INDEX
"""

import pickle
import sys
from pathlib import Path


def run_llamaindex(job, question, path, index_path):
    from llama_index.retrievers.bm25 import BM25Retriever

    if index_path.exists():
        retriever = BM25Retriever.from_persist_dir(str(index_path))
    else:
        from llama_index.core import SimpleDirectoryReader
        from llama_index.core.node_parser import SentenceSplitter

        reader = (
            SimpleDirectoryReader(path)
            if path.is_dir()
            else SimpleDirectoryReader(input_files=[path])
        )
        nodes = SentenceSplitter(chunk_size=256, chunk_overlap=0)(reader.load_data())
        retriever = BM25Retriever.from_defaults(nodes=nodes, similarity_top_k=8)
        retriever.persist(str(index_path))
    context = "\n\n".join(hit.text for hit in retriever.retrieve(question))
    if job == "search":
        return context
    from llama_index.core.prompts.default_prompts import DEFAULT_TEXT_QA_PROMPT

    return DEFAULT_TEXT_QA_PROMPT.format(context_str=context, query_str=question)


def run_langchain(job, question, path, index_path):
    from langchain_community.retrievers import BM25Retriever

    if index_path.exists():
        retriever = pickle.loads(index_path.read_bytes())
    else:
        from langchain_community.document_loaders import PyPDFLoader, TextLoader
        from langchain_text_splitters import RecursiveCharacterTextSplitter

        loaders = map(TextLoader, sorted(path.iterdir())) if path.is_dir() else [PyPDFLoader(path)]
        pages = [page for loader in loaders for page in loader.load()]
        chunks = RecursiveCharacterTextSplitter(chunk_size=1000, chunk_overlap=0).split_documents(
            pages
        )
        retriever = BM25Retriever.from_documents(chunks, k=8)
        index_path.write_bytes(pickle.dumps(retriever))
    context = "\n\n".join(hit.page_content for hit in retriever.invoke(question))
    if job == "search":
        return context
    from langchain_core.prompts import ChatPromptTemplate

    template = ChatPromptTemplate([("system", "Answer from:\n{context}"), ("human", "{question}")])
    return template.invoke({"context": context, "question": question}).to_string()


if __name__ == "__main__":
    peer, job, question, path, index_path = sys.argv[1:]
    print(
        {"llamaindex": run_llamaindex, "langchain": run_langchain}[peer](
            job, question, Path(path), Path(index_path)
        )
    )
