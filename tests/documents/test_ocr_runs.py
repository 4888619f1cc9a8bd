"""How Tesseract processes are scheduled, stopped and avoided, with a stand-in program."""

import io
import os
import signal
import subprocess
import sys
import time

import pytest
from PIL import Image
from reportlab.lib.pdfencrypt import StandardEncryption

from leadline import forget, index, read_documents
from leadline.documents import limits, read_document
from leadline.documents.ocr.session import count_cores
from tests.documents.samples import build_lines, build_pdf
from tests.documents.scans import (
    ENGLISH_LINES,
    GERMAN_LINES,
    build_photograph,
    draw_scanned_page,
    encode_image,
    hide_tesseract,
    install_fake_tesseract,
    render_lines,
    requires_tesseract,
    select_languages,
)


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


def build_tiff(*widths):
    first, *others = [render_lines().crop((0, 0, width, 330)) for width in widths]
    return encode_image(first, "TIFF", save_all=True, append_images=others)


def list_calls(log):
    return [line.split() for line in log.read_text().splitlines()]


@pytest.mark.parametrize("failure", ["os.abort()", "time.sleep(60)", "print('<')"])
def test_failing_page_costs_only_that_page(monkeypatch, tmp_path, failure):
    install_fake_tesseract(monkeypatch, tmp_path, f"if width == 1502: {failure}")
    monkeypatch.setattr(limits, "MAX_OCR_RUN_S", 2.0)
    document = read_document("a.tif", build_tiff(1501, 1502, 1503))
    assert [word for word in document.text.split() if word.isdigit()] == ["1501", "1503"]
    assert [item.page for item in document.skipped] == [2]


def test_result_is_cached_until_forgotten(monkeypatch, tmp_path, directory, home):
    log = install_fake_tesseract(monkeypatch, tmp_path)
    (directory / "a.tif").write_bytes(build_tiff(1501, 1502))
    progress = []
    first = list(read_documents(directory, on_progress=lambda *call: progress.append(call)))
    assert progress[-1] == ("Reading pages with OCR", 2, 2)
    assert list(read_documents(directory)) == first
    assert index(directory).documents == 1
    assert [thread_limit for _, thread_limit in list_calls(log)] == ["1", "1"]
    forget(directory)
    assert not any(b"ferry" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_encrypted_and_piped_files_are_not_cached(monkeypatch, tmp_path, directory, home):
    install_fake_tesseract(monkeypatch, tmp_path)
    data = build_pdf([draw_scanned_page()], encrypt=StandardEncryption("secret"))
    (directory / "a.pdf").write_bytes(data)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(build_tiff(1501))))
    assert all("ferry" in item.text for item in read_documents("-"))
    assert all("ferry" in item.text for item in read_documents(directory, password="secret"))
    assert index(directory, password="secret").documents == 1
    assert not any(b"ferry" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_photographs_and_icons_are_counted_without_ocr(monkeypatch, tmp_path, directory, cli):
    log = install_fake_tesseract(monkeypatch, tmp_path)
    (directory / "a.txt").write_text("The ferry leaves at noon.")
    (directory / "beach.jpg").write_bytes(encode_image(build_photograph(), "JPEG"))
    (directory / "icon.png").write_bytes(encode_image(Image.new("P", (32, 32))))
    result = cli("index", directory)
    assert "2 text-free pictures" in result.out + result.err
    assert "Not read" not in result.out + result.err and list_calls(log) == []


def test_files_are_read_again_after_installation(monkeypatch, tmp_path, directory):
    hide_tesseract(monkeypatch)
    (directory / "a.pdf").write_bytes(
        build_pdf(build_lines(700, *ENGLISH_LINES), [draw_scanned_page()])
    )
    (directory / "b.tif").write_bytes(build_tiff(1501))
    (directory / "c.pdf").write_bytes(build_pdf(build_lines(700, *ENGLISH_LINES)))
    time.sleep(0.05)  # The index trusts a signature only after one clock tick.
    assert len(index(directory).skipped) == 2
    install_fake_tesseract(monkeypatch, tmp_path)
    report = index(directory)
    assert (report.added, report.changed, report.skipped) == (1, 1, [])


@requires_tesseract
def test_file_is_read_again_after_its_language_is_installed(monkeypatch, tmp_path, directory):
    select_languages(monkeypatch, tmp_path / "data", "eng")
    (directory / "a.png").write_bytes(encode_image(render_lines(GERMAN_LINES)))
    time.sleep(0.05)
    assert len(index(directory).skipped) == 1
    select_languages(monkeypatch, tmp_path / "data", "deu")
    assert index(directory).skipped == []
    assert "Kündigung ist spätestens" in next(read_documents(directory)).text


def write_scans(directory, file_count):
    for number in range(file_count):
        (directory / f"{number}.tif").write_bytes(build_tiff(*range(1500 + 4 * number, 1700)[:4]))


def start_indexer(directory):
    # A background shell job inherits an ignored SIGINT.
    script = (
        "import leadline, signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "leadline.index(sys.argv[1], on_progress=print)"
    )
    return subprocess.Popen(
        [sys.executable, "-c", script, directory], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )


def test_indexer_runs_one_process_per_core(monkeypatch, tmp_path, directory):
    events = tmp_path / "events"
    append = f"open({str(events)!r}, 'a').write"
    install_fake_tesseract(monkeypatch, tmp_path, f"{append}('+'); time.sleep(0.4); {append}('-')")
    write_scans(directory, 2)
    with start_indexer(directory) as indexer:
        assert b"Reading pages with OCR" in indexer.stdout.read()
    text = events.read_text()
    peak_count = max(text.count("+", 0, n) - text.count("-", 0, n) for n in range(len(text)))
    assert min(2, count_cores()) <= peak_count <= count_cores()


@pytest.mark.parametrize("file_count", [1, 2])
def test_interrupt_leaves_no_process(monkeypatch, tmp_path, directory, file_count):
    log = install_fake_tesseract(monkeypatch, tmp_path, "time.sleep(60)")
    write_scans(directory, file_count)
    with start_indexer(directory) as indexer:
        while not list_calls(log) and indexer.poll() is None:
            time.sleep(0.05)
        indexer.send_signal(signal.SIGINT)
        assert indexer.wait(20) == -signal.SIGINT
    for process_id, _ in list_calls(log):
        with pytest.raises(ProcessLookupError):
            os.kill(int(process_id), 0)
