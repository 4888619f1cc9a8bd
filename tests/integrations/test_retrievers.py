"""The retrievers, in the real frameworks. These are imported late, so that one worker pays."""

import asyncio

import pytest

from leadline import Corpus, InputDocument, InputError
from tests.mcp_server.deal import AGREEMENT, AMENDMENT

QUESTION = "When must an invoice be paid?"


@pytest.fixture(scope="module")
def corpus():
    documents = [
        InputDocument("msa", AGREEMENT, {"owner": "ines"}),
        InputDocument("change", AMENDMENT, {"owner": "ines"}),
        InputDocument("pay", "Salary invoices are paid monthly.", {"owner": "omar"}, labels="hr"),
    ]
    with Corpus.from_documents(documents, fast=True) as opened:
        yield opened


def list_sources(documents):
    return sorted({document.metadata["source"] for document in documents})


def test_langchain_retriever_runs_in_a_chain(corpus):
    from leadline.integrations.langchain import LeadlineRetriever

    chain = LeadlineRetriever(corpus=corpus) | (
        lambda documents: [x for x in documents if "30 days" in x.page_content]
    )
    [clause] = chain.invoke(QUESTION)
    assert clause.page_content.startswith("(Superseded, not in force)\n2. Payment")
    assert {"source": "msa", "owner": "ines", "validity": "superseded"}.items() <= (
        clause.metadata.items()
    )


def test_langchain_retriever_passes_filters_and_rejects_unknown_ones(corpus):
    from leadline.integrations.langchain import LeadlineRetriever

    retriever = LeadlineRetriever(corpus=corpus, labels=["hr"])
    assert list_sources(retriever.invoke(QUESTION)) == ["change", "msa", "pay"]
    assert list_sources(retriever.invoke(QUESTION, labels=[])) == ["change", "msa"]
    documents = asyncio.run(retriever.ainvoke(QUESTION, where={"owner": "omar"}))
    assert list_sources(documents) == ["pay"]
    assert LeadlineRetriever(corpus=corpus, where={"owner": "omar"}).invoke(QUESTION) == []
    with pytest.raises(InputError, match="`filter`"):
        retriever.invoke(QUESTION, filter={"owner": "omar"})
    with pytest.raises(ValueError, match="filter"):
        LeadlineRetriever(corpus=corpus, filter={"owner": "omar"})


def test_llamaindex_retriever_runs_in_a_query_engine(corpus):
    from llama_index.core.llms import MockLLM
    from llama_index.core.query_engine import RetrieverQueryEngine

    from leadline.integrations.llamaindex import LeadlineRetriever

    engine = RetrieverQueryEngine.from_args(LeadlineRetriever(corpus), llm=MockLLM())
    response = engine.query(QUESTION)
    prompt = str(response)  # MockLLM returns its prompt.
    assert "(Superseded, not in force)" in prompt and "source: change" in prompt
    assert "ines" not in prompt and "Salary" not in prompt
    assert {item.node.ref_doc_id for item in response.source_nodes} == {"msa", "change"}
    retriever = LeadlineRetriever(corpus, labels=iter(["hr"]), where={"owner": "omar"})
    assert list_sources(retriever.retrieve(QUESTION)) == ["pay"]
    assert list_sources(asyncio.run(retriever.aretrieve(QUESTION))) == ["pay"]
