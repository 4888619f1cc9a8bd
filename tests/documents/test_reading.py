import io
import os
import sys
from pathlib import Path

import pytest

from leadline.core.document import Skipped
from leadline.core.errors import InputError
from leadline.documents import find_files, read_documents, read_whole, require_readable
from tests.documents.samples import build_pdf

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs links, pipes and any file name")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("b.txt", "a.txt", "sub/c.txt", ".env", ".git/config", "~$a.docx", "../out.txt"):
        path = Path("docs", name)
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"Text of {name}")


def list_sources(*paths):
    return [file.source for file in find_files(paths)[0]]


VISIBLE = ["docs/a.txt", "docs/b.txt", "docs/sub/c.txt"]


def test_find_files_sorts_deduplicates_and_skips_hidden():
    assert list_sources("docs/", "docs/sub", Path("docs/a.txt").absolute()) == VISIBLE


def test_named_office_lock_file_is_skipped():
    assert "lock on an open file" in find_files(["docs/~$a.docx"])[1][0].reason


def test_named_hidden_file_is_read():
    assert list_sources("docs/.env") == ["docs/.env"]


@posix
def test_walk_reports_symlinks_and_skips_pipes():
    Path("docs/out.txt").symlink_to("../out.txt")
    Path("docs/up").symlink_to("..")
    Path("docs/secret.txt").symlink_to(".env")
    Path("docs/again.txt").symlink_to("a.txt")
    Path("docs/loop").symlink_to("loop")
    os.mkfifo("docs/pipe")
    items = list(read_documents(["docs"]))
    assert [item.source for item in items[5:]] == VISIBLE
    links = ["again.txt", "loop", "out.txt", "secret.txt", "up"]
    assert [(x.source, x.kind) for x in items[:5]] == [(f"docs/{x}", "symlink") for x in links]
    assert len(find_files(["docs", "docs/out.txt"]).excluded) == 4
    assert find_files(["docs/out.txt"])[0][0].path == str(Path("out.txt").resolve())


@posix
def test_non_utf8_file_name_is_escaped():
    Path(os.fsdecode(b"docs/sub/caf\xe9.txt")).write_text("Coffee")
    document = list(read_documents(["docs/sub"]))[-1]
    assert (document.source, document.text) == ("docs/sub/caf\\xe9.txt", "Coffee")


@posix
def test_named_pipe_is_read():
    reading, writing = os.pipe()
    os.write(writing, b"Piped")
    os.close(writing)
    assert [document.text for document in read_documents([f"/dev/fd/{reading}"])] == ["Piped"]
    os.close(reading)


def test_pdf_is_read_from_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(build_pdf([(700, "Piped")]))))
    [document] = read_documents(["-", "-"])
    assert (document.source, document.text, document.layout.page_starts) == ("-", "Piped", (0,))


def test_invalid_paths_are_skipped_with_reasons():
    Path("empty").mkdir()
    Path("zero.txt").touch()
    items = list(read_documents(["gone.pdf", "", "empty", "zero.txt", "out.txt"]))
    reasons = {item.source: item.reason for item in items if isinstance(item, Skipped)}
    assert "no such file" in reasons["gone.pdf"]
    assert "no such file" in reasons[""]
    assert "no visible files" in reasons["empty"]
    assert "is empty" in reasons["zero.txt"]
    assert items[-1].source == "out.txt"


def test_require_readable_lists_first_causes():
    skipped = [Skipped(f"{n}.pdf", None, "is empty.") for n in range(5)]
    require_readable(1, skipped)
    with pytest.raises(InputError, match=r"0\.pdf: is empty.*And 2 more"):
        require_readable(0, skipped)


def test_require_readable_preserves_single_error_kind():
    Path("locked.pdf").write_bytes(build_pdf([(700, "a")], encrypt="sesame"))
    with pytest.raises(InputError, match="`password`") as raised:
        require_readable(0, list(read_documents(["locked.pdf"])))
    assert raised.value.kind == "encrypted"


def test_read_whole_applies_leave_out_and_lists_skipped():
    Path("docs/zero.txt").touch()
    Path("docs/cut.json").write_text('{"a": ')
    documents, skipped = read_whole("docs", leave_out=lambda source: "sub" in source)
    assert [document.source for document in documents] == [*VISIBLE[:2], "docs/cut.json"]
    assert [item.source for item in skipped] == ["docs/zero.txt", "docs/cut.json"]
    with pytest.raises(InputError, match="No files"):
        read_whole(["docs"], leave_out=lambda _: True)
