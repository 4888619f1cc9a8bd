import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from leadline import Corpus
from leadline.core.errors import UnreadableError
from leadline.documents import limits
from tests.documents.ole_samples import build_ole
from tests.documents.samples import build_docx, build_paragraph, build_zip, extract_text

DOC = build_ole({"WordDocument": bytes(32)})
posix = pytest.mark.skipif(sys.platform != "linux", reason="The mock converter is a shell script.")


def install_mock_converter(directory, script):
    directory.mkdir()
    (directory / "soffice").write_text(f"#!/bin/sh\n{script}\n")
    (directory / "soffice").chmod(0o755)


@posix
def test_index_reads_files_once_libreoffice_is_installed(tmp_path, monkeypatch):
    (documents := tmp_path / "documents").mkdir()
    (documents / "a.doc").write_bytes(DOC)
    (documents / "b.zip").write_bytes(build_zip({"a.doc": DOC, "b.txt": "Text"}))
    (tmp_path / "result").write_bytes(build_docx(build_paragraph("Pay in May.")))
    install_mock_converter(tmp_path / "bin", f'/bin/cp {tmp_path}/result "$TMPDIR/input.docx"')
    monkeypatch.setattr("leadline.retrieval.index.analysis.is_settled", lambda status: True)
    monkeypatch.setenv("PATH", str(tmp_path))
    with Corpus.open([documents], fast=True) as corpus:
        assert ["apt install libreoffice" in x.reason for x in corpus.skipped()] == [True, True]
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        assert not corpus.skipped()


@posix
def test_conversion_times_out(tmp_path, monkeypatch):
    install_mock_converter(tmp_path / "bin", "/bin/sleep 30")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.defpath}")
    monkeypatch.setattr(limits, "MAX_CONVERSION_S", 0.1)
    with pytest.raises(UnreadableError, match=r"within 0\.1 s"):
        extract_text("a.doc", DOC)


def test_encrypted_doc_is_reported():
    with pytest.raises(UnreadableError, match="encrypted"):
        extract_text("a.doc", build_ole({"WordDocument": bytes(11) + b"\x01"}))


@pytest.fixture
def picture_server():
    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):  # Every request is logged, as an unsupported method.
            self.server.request_count += 1

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.request_count = 0
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed.")
def test_concurrent_conversions_load_no_linked_picture(tmp_path, picture_server):
    picture = f'<img width=50 height=50 src="http://127.0.0.1:{picture_server.server_port}/a.png">'
    (tmp_path / "a.html").write_text(f"<p>Pay <s>500</s>750.{picture}")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "doc:MS Word 97", "a.html"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    picture_server.request_count = 0
    with ThreadPoolExecutor() as pool:
        texts = pool.map(extract_text, ["a.doc", "-"], [(tmp_path / "a.doc").read_bytes()] * 2)
        assert list(texts) == ["Pay 750."] * 2
    assert picture_server.request_count == 0
