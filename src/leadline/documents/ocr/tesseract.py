"""Run one Tesseract process on one image, and parse its output."""

import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import NamedTuple
from xml.etree import ElementTree

from PIL import Image

from leadline.documents import limits
from leadline.documents.ocr.installation import Tesseract
from leadline.documents.ocr.types import OcrLine, OcrWord

_POLL_INTERVAL_S = 0.02
_ORIENTATION = re.compile(r"Rotate: (\d+).*Script: (\w+)", re.S)


class TesseractError(Exception):
    """The process crashed, exceeded a limit or wrote invalid output."""


class Recognition(NamedTuple):
    """`is_sideways` means that most lines run vertically."""

    lines: list[OcrLine]
    is_sideways: bool


class TesseractRunner(NamedTuple):
    installation: Tesseract
    is_cancelled: Callable[[], bool]

    def recognize_lines(
        self, image: Image.Image, dpi: float, language: str, *, is_single_column: bool = False
    ) -> Recognition:
        """Return the lines in reading order. `is_single_column` keeps each table row whole."""
        options = ["-l", language, "--psm", "6" if is_single_column else "3"]
        output = self._run_process(image, dpi, [*options, "-c", "tessedit_create_hocr=1"])
        try:
            return _parse_hocr(output, 72 / dpi)
        except (ElementTree.ParseError, KeyError, ValueError) as error:
            raise TesseractError from error

    def detect_orientation(self, image: Image.Image, dpi: float) -> tuple[int, str] | None:
        """Return the clockwise degrees that make `image` upright and its script, if detectable."""
        if "osd" in self.installation.languages:
            with suppress(TesseractError):  # It fails on a page with few characters.
                output = self._run_process(image, dpi, ["-l", "osd", "--psm", "0"])
                if match := _ORIENTATION.search(output.decode(errors="replace")):
                    return int(match[1]), match[2]
        return None

    def _run_process(self, image: Image.Image, dpi: float, options: list[str]) -> bytes:
        executable, *data_options = self.installation.command
        try:
            # Pipes keep the page off the disk, and the shared process group receives Ctrl-C.
            process = subprocess.Popen(
                [executable, "stdin", "stdout", *data_options, "--dpi", str(round(dpi)), *options],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"OMP_THREAD_LIMIT": "1"},
            )
        except OSError as error:
            raise TesseractError from error
        watchdog = threading.Thread(target=self._kill_when_overdue, args=(process,))
        _limit_resources(process.pid)
        watchdog.start()
        output, _ = process.communicate(b"P5 %d %d 255\n" % image.size + image.tobytes())
        watchdog.join()
        if process.returncode:
            raise CancelledError if self.is_cancelled() else TesseractError
        return output

    def _kill_when_overdue(self, process: subprocess.Popen[bytes]) -> None:
        deadline_s = time.monotonic() + limits.MAX_OCR_RUN_S
        while process.returncode is None:
            if time.monotonic() > deadline_s or self.is_cancelled():
                process.kill()
            time.sleep(_POLL_INTERVAL_S)


def _limit_resources(process_id: int) -> None:
    if sys.platform == "linux":
        import resource

        for kind, limit in (
            (resource.RLIMIT_CORE, 0),  # A core dump would contain the page.
            (resource.RLIMIT_DATA, limits.MAX_WORKER_MEMORY_BYTES),
            (resource.RLIMIT_CPU, int(limits.MAX_OCR_RUN_S) + 1),  # Outlasts a killed parent.
        ):
            with suppress(OSError, ValueError):
                resource.prlimit(process_id, kind, (limit, limit))


def _parse_hocr(output: bytes, points_per_pixel: float) -> Recognition:
    rows = [
        (block_index, line, _parse_properties(line))
        for block_index, block in enumerate(
            ElementTree.fromstring(output).iterfind(".//*[@class='ocr_carea']")
        )
        for paragraph in block
        for line in paragraph
        if "".join(line.itertext()).strip()
    ]
    lines = []
    for block_index, line, properties in rows:
        left, top, right, bottom = properties["bbox"]
        slope, offset = properties.get("baseline", [0.0, 0.0])
        baseline = bottom + offset + slope * (right - left) / 2
        words = []
        for word in line:
            if text := "".join(word.itertext()).strip():
                values = _parse_properties(word)
                x0, y0, x1, y1 = values["bbox"]
                start, end = x0 * points_per_pixel, x1 * points_per_pixel
                words.append(OcrWord(text, start, end, values["x_wconf"][0], (x0, y0, x1, y1)))
        size = max(properties.get("x_size", [bottom - top])[0] * points_per_pixel, 1.0)
        lines.append(OcrLine(words, baseline * points_per_pixel, size, block_index))
    return Recognition(lines, sum("textangle" in row[2] for row in rows) > len(rows) / 2)


def _parse_properties(element: ElementTree.Element) -> dict[str, list[float]]:
    """Parse a title such as "bbox 1 2 3 4; x_wconf 96"."""
    items = map(str.split, element.attrib["title"].split(";"))
    return {name: list(map(float, values)) for name, *values in items}
