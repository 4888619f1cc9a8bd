"""PDFs that hang PDFium, and the worker processes that it runs in."""

import os
import subprocess
import sys

import pytest

from leadline.core.errors import LeadlineError, UnreadableError
from leadline.documents import isolation, limits, read_document
from leadline.documents.readers.base import DocumentParseError
from leadline.documents.readers.pdf import reader as pdf_reader
from tests.documents.samples import build_pdf, extract_text, get_page_text, list_titles

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a CPU timer and fork")


def draw_nested_forms(canvas):
    """Draw a billion lines, through 31 forms that each draw the previous one twice."""
    if not canvas.hasForm("0"):
        for level in range(31):
            canvas.beginForm(str(level))
            for _ in range(2):
                canvas.doForm(str(level - 1)) if level else canvas.line(0, 0, 9, 9)
            canvas.endForm()
    canvas.doForm("30")


@posix
@pytest.mark.parametrize("worker_count", [1, 2])
def test_page_timeout_skips_only_that_page(monkeypatch, worker_count):
    monkeypatch.setattr(limits, "MAX_PART_CPU_S", 0.2)
    monkeypatch.setattr(pdf_reader, "_compute_worker_count", lambda _: worker_count)
    data = build_pdf([(700, "First.")], [draw_nested_forms], [(700, "Third.")], [(700, "Fourth.")])
    document = read_document("a.pdf", data)
    texts = [get_page_text(document, page).strip() for page in (1, 2, 3, 4)]
    assert texts == ["First.", "", "Third.", "Fourth."]
    assert [(item.page, "too complex" in item.reason) for item in document.skipped] == [(2, True)]


@posix
def test_reading_stops_after_three_page_failures(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PART_CPU_S", 0.2)
    document = read_document("a.pdf", build_pdf([(700, "First.")], *[[draw_nested_forms]] * 5))
    assert ["not tried" in item.reason for item in document.skipped] == [False] * 3 + [True] * 2


def iter_parts(*results):
    for result in results:
        if result == "crash":
            os.abort()
        if result == "refuse":
            raise DocumentParseError("is locked.", kind="encrypted")
        yield os.getpid() if result == "pid" else result


def run_calls(*calls):
    return list(isolation.run_isolated("tests.documents.test_isolation", calls))


def test_worker_survives_parse_error_but_not_crash():
    assert run_calls([1, 3, 4], [2]) == [1, 2, 3, 4]
    first = run_calls(["pid"])
    with pytest.raises(DocumentParseError, match="locked") as raised:
        run_calls(["refuse"])
    assert raised.value.kind == "encrypted"
    assert run_calls(["pid"]) == first != [os.getpid()]
    with pytest.raises(isolation.WorkerCrashedError):
        run_calls(["crash"])
    assert run_calls(["pid"]) != first


def test_worker_start_failure_is_not_unreadable_error():
    with pytest.raises(LeadlineError, match="could not start") as raised:
        list(isolation.run_isolated("leadline.no_such_reader", [()]))
    assert not isinstance(raised.value, UnreadableError)


def test_frozen_program_parses_in_process(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/usr/bin/uwsgi")
    assert extract_text("a.pdf", build_pdf([(700, "Pay in May.")])) == "Pay in May."


@posix
def test_forked_process_starts_new_worker_and_stops_it(tmp_path):
    (tmp_path / "a.pdf").write_bytes(build_pdf([(700, "Pay in May.")]))
    script = """
import os
from leadline.documents import isolation, read_documents
def get_worker_pid():
    assert next(read_documents(["a.pdf"])).text == "Pay in May."
    return isolation._idle_workers[0]._process.pid
first = get_worker_pid()
if not os.fork():
    os._exit(get_worker_pid() == first)
print(os.wait()[1], get_worker_pid() == first, first)
"""
    command = [sys.executable, "-W", "error", "-c", script]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    *outcome, pid = result.stdout.split()
    assert (outcome, result.stderr) == (["0", "True"], "")
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)


def test_deep_bookmarks_emit_no_warning(capfd):
    def add_bookmarks(canvas):
        canvas.bookmarkPage("here")
        for level in range(100):
            canvas.addOutlineEntry("Fruit", "here", level)

    data = build_pdf([add_bookmarks, (740, "Fruit"), (700, "Figs spoil.")])
    assert list_titles(read_document("a.pdf", data)) == ["Fruit"]
    assert capfd.readouterr().err == ""
