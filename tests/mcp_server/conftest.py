import re

import pytest

from leadline.mcp_server.arguments import parse_arguments
from leadline.mcp_server.config import ServerConfig
from leadline.mcp_server.service import DocumentService
from tests.conftest import SMALL_MODEL
from tests.documents import samples
from tests.mcp_server.deal import AGREEMENT, AMENDMENT, build_log


class ToolClient:
    """Calls a `DocumentService` without the protocol."""

    def __init__(self, *paths, **options):
        options = {"embedder": "none", "reranker": "none", "tokenizer": SMALL_MODEL} | options
        self.service = DocumentService(ServerConfig(list(map(str, paths)), **options))

    def call_tool(self, name, **arguments):
        return self.service.call_tool(parse_arguments(name, arguments))

    def collect_pages(self, name, **arguments):
        pages = [self.call_tool(name, **arguments)]
        while cursor := self.find_cursor(pages[-1]):
            pages.append(self.call_tool(name, **arguments, cursor=cursor))
        return pages

    @staticmethod
    def find_cursor(result):
        match = re.search(r'cursor="(\w+)"\.\Z', result)
        return match and match[1]


@pytest.fixture
def root(tmp_path):
    directory = tmp_path / "served"
    (directory / "acme").mkdir(parents=True)
    (directory / "acme" / "msa.txt").write_text(AGREEMENT)
    (directory / "acme" / "amendment.txt").write_text(AMENDMENT)
    (directory / "log.txt").write_text(build_log(150))
    pages = [samples.build_lines(700, f"The {x} is inspected weekly.") for x in ("hoist", "winch")]
    (directory / "manual.pdf").write_bytes(samples.build_pdf(*pages))
    (tmp_path / "outside.txt").write_text("The vault code is zebra.")
    return directory


@pytest.fixture
def connect():
    clients = []

    def create_client(*paths, **options):
        clients.append(ToolClient(*paths, **options))
        return clients[-1]

    yield create_client
    for client in clients:
        client.service.stop_indexer()


@pytest.fixture
def client(root, connect):
    return connect(root)
