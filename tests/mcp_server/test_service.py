"""Confinement, edits, cursors and background indexing."""

import threading
import time

import pytest

import leadline
from leadline.documents.file_status import is_settled
from leadline.mcp_server import catalog, service
from leadline.mcp_server.names import ToolError
from tests.mcp_server.deal import AGREEMENT, build_log

SALARY = "The salary of Quentin Marsh is 91,000 euros a year, and is reviewed each spring."


def collect_all_results(client):
    return "\n".join(
        [
            client.call_tool("list_documents"),
            client.call_tool("search_documents", query="salary vault code"),
            client.call_tool("find_text", text="salary"),
            client.call_tool("find_text", text="vault"),
        ]
    )


def test_no_name_leads_outside_the_paths(root, client):
    outside = root.parent / "outside.txt"
    (root / "link.txt").symlink_to(outside)
    (root / "parent").symlink_to(root.parent)
    for name in ("../outside.txt", "acme/../../outside.txt", str(outside), "link.txt", "parent"):
        with pytest.raises(ToolError, match="No served document"):
            client.call_tool("read_document", source=name)
        with pytest.raises(ToolError, match="No served document"):
            client.call_tool("search_documents", query="vault", sources=[name])
    assert "zebra" not in collect_all_results(client)
    assert "Scotland" in client.call_tool("read_document", source=str(root / "acme" / "msa.txt"))
    (root / "log.txt").unlink()
    (root / "log.txt").symlink_to(outside)
    assert "zebra" not in collect_all_results(client)


def test_labeled_file_is_indistinguishable_from_an_absent_one(root, connect, client):
    def read_error():
        with pytest.raises(ToolError) as raised:
            client.call_tool("read_document", source="pay.txt")
        return str(raised.value)

    expected = read_error(), collect_all_results(client)
    (root / "pay.txt").write_text(SALARY)
    leadline.index(root / "pay.txt", labels=["hr"])
    assert (read_error(), collect_all_results(client)) == expected
    assert "91,000" in collect_all_results(connect(root, labels=["hr"]))


def test_next_call_shows_edits_additions_and_deletions(root, client):
    assert "Scotland" in client.call_tool("read_document", source="msa.txt")
    (root / "acme" / "msa.txt").write_text(AGREEMENT.replace("Scotland", "Portugal"))
    (root / "pay.txt").write_text(SALARY)
    (root / "log.txt").unlink()
    result = client.call_tool("search_documents", query="law")
    assert "Portugal" in result and "91,000" in result and "Ship" not in result


@pytest.mark.parametrize("change", ["edit", "label"])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [("find_text", {"text": "tea"}), ("search_documents", {"query": "tea", "budget_tokens": 500})],
)
def test_cursor_expires_when_its_document_changes(root, client, change, name, arguments):
    arguments = arguments | {"cursor": client.find_cursor(client.call_tool(name, **arguments))}
    first, second = (client.call_tool(name, **arguments).split("cursor=")[0] for _ in range(2))
    assert first == second
    with pytest.raises(ToolError, match="other arguments"):
        client.call_tool("read_document", source="log.txt", cursor=arguments["cursor"])
    if change == "edit":
        (root / "log.txt").write_text(build_log(151))
    else:
        leadline.index(root / "log.txt", labels=["hr"])
    with pytest.raises(ToolError, match="has changed"):
        client.call_tool(name, **arguments)


def index_settled_files(root):
    """Index `root`. A file that was written a moment before would be stored without a signature."""
    while not all(is_settled(path.stat()) for path in root.rglob("*")):
        time.sleep(0.01)
    leadline.index(root)


class FakeIndexer:
    """An indexer that runs until a test sets `finished`."""

    def __init__(self, config, signatures):
        self.signatures, self.started_s, self.has_failed = signatures, 0.0, False
        self.finished = threading.Event()

    def terminate(self):
        self.finished.set()


@pytest.fixture
def indexers(root, monkeypatch):
    """Index `root`, and add a file that is left to a `FakeIndexer`."""
    started = []

    def start_indexer(*arguments):
        started.append(FakeIndexer(*arguments))
        return started[-1]

    index_settled_files(root)
    (root / "large.txt").write_text(build_log(200))
    monkeypatch.setattr(catalog, "IndexerProcess", start_indexer)
    monkeypatch.setattr(catalog, "MAX_INLINE_BYTES", 10_000)
    monkeypatch.setattr(service, "INDEXER_WAIT_S", 0)
    return started


def test_results_name_pending_files_and_use_the_others(root, client, indexers):
    (root / "pay.txt").write_text(SALARY)
    result = client.call_tool("find_text", text="91,000")
    assert result.startswith("Not indexed yet: 1 of 6 files") and "for: large.txt" in result
    assert "Quentin" in result
    with pytest.raises(ToolError, match=r"large\.txt is not indexed yet"):
        client.call_tool("read_document", source="large.txt")
    index_settled_files(root)
    assert client.call_tool("find_text", text="Ship 199").startswith("1 occurrence in 1 of 6")
    assert len(indexers) == 1


def test_pending_file_is_not_named_while_it_may_be_a_labeled_copy(root, client, indexers):
    leadline.index(root / "log.txt", labels=["hr"])
    result = collect_all_results(client)
    assert "Not indexed yet: 1 of" in result and "large" not in result


def test_crashed_indexer_is_reported_and_not_restarted(client, indexers):
    client.call_tool("list_documents")
    indexers[0].has_failed = True
    indexers[0].finished.set()
    result = client.call_tool("list_documents")
    assert "Not read: large.txt: was not indexed" in result and "manual.pdf" in result
    assert len(indexers) == 1


def test_empty_directory_is_served_until_it_has_files(tmp_path, connect):
    client = connect(tmp_path)
    assert "No document is available" in client.call_tool("search_documents", query="salary")
    (tmp_path / "pay.txt").write_text(SALARY)
    assert "91,000" in client.call_tool("search_documents", query="salary")


def test_shared_store_is_served_without_paths(root, connect, postgres_url):
    (root / "pay.txt").write_text(SALARY)
    leadline.index(root / "pay.txt", store=postgres_url, labels=["hr"])
    leadline.index(root, store=postgres_url)
    client = connect(store=postgres_url)
    assert "SUPERSEDED" in client.call_tool("read_document", source="acme/msa.txt")
    assert "pay.txt" not in collect_all_results(client)
