"""Recognize one page: find its orientation and language, and keep the rows of its tables."""

import math
from collections import defaultdict
from itertools import pairwise
from statistics import median

from PIL import Image

from leadline.documents.ocr.corrections import (
    attach_clause_numbers,
    reread_doubtful_figures,
    restore_bullets,
    restore_table_symbols,
)
from leadline.documents.ocr.installation import format_install_hint
from leadline.documents.ocr.preprocessing import preprocess_image
from leadline.documents.ocr.tesseract import Recognition, TesseractRunner
from leadline.documents.ocr.text_detection import is_marked_paper, is_mostly_text
from leadline.documents.ocr.types import OcrLine, OcrResult, Raster
from leadline.text.languages import ENGLISH, detect_language, get_stop_words

_CODE_BY_LANGUAGE = {
    "arabic": "ara",
    "danish": "dan",
    "dutch": "nld",
    "english": "eng",
    "finnish": "fin",
    "french": "fra",
    "german": "deu",
    "hindi": "hin",
    "italian": "ita",
    "norwegian": "nor",
    "polish": "pol",
    "portuguese": "por",
    "russian": "rus",
    "spanish": "spa",
    "swedish": "swe",
    "turkish": "tur",
}
_CODES_BY_SCRIPT = {
    "Arabic": ("ara", "fas", "urd"),
    "Bengali": ("ben",),
    "Cyrillic": ("rus", "ukr", "bul", "srp"),
    "Devanagari": ("hin", "mar", "nep"),
    "Greek": ("ell",),
    "Han": ("chi_sim", "chi_tra", "jpn"),
    "Hangul": ("kor",),
    "Hebrew": ("heb",),
    "Japanese": ("jpn",),
    "Korean": ("kor",),
    "Tamil": ("tam",),
    "Thai": ("tha",),
}
# Tesseract's confidence is about 95 on clean text, and below 50 on text that is upside down.
_GOOD_CONFIDENCE = 75
_MIN_PAGE_CONFIDENCE = 55
_MIN_LINE_CONFIDENCE = 50
# Fewer uncertain words are specks, a barcode or a logo.
_MIN_ILLEGIBLE_WORDS = 8
_MIN_PROSE_WORDS = 4
_MIN_TABLE_ROWS = 3
ILLEGIBLE_MESSAGE = (
    "has text that Tesseract cannot read reliably, such as handwriting, a poor scan or a language "
    "whose data is not installed. Scan it again at 300 dpi, or type it."
)


class PageRecognizer:
    """Recognizes the pages of one document, starting each in the language last detected."""

    def __init__(self, runner: TesseractRunner) -> None:
        self._runner = runner
        self._installed = [code for code in runner.installation.languages if code != "osd"]
        self._default_language = "eng" if "eng" in self._installed else self._installed[0]
        self._language = self._default_language

    def recognize_page(self, raster: Raster) -> OcrResult:
        """Return the lines and rules of `raster`. Raises TesseractError if a process fails."""
        page = _PageAttempt(self._runner, raster, 0, self._language)
        missing_language = None
        if page.recognition.lines and not page.is_good:
            original = Image.frombytes("L", raster.size, raster.pixels)
            if not (is_marked_paper(original) or is_mostly_text(original)):
                return OcrResult([], [])  # The texture of a photograph resembled text.
            page, missing_language = self._retry_other_orientations(page, raster)
        word_count = sum(len(line.words) for line in page.recognition.lines)
        if not page.is_good and word_count < _MIN_ILLEGIBLE_WORDS:
            return OcrResult([], [])
        if missing_language and not page.is_good:
            cause = "is in a script that the installed OCR data does not cover."
            return OcrResult([], [], problem=f"{cause} {format_install_hint(missing_language)}")
        if page.confidence < _MIN_PAGE_CONFIDENCE:
            return OcrResult([], [], problem=ILLEGIBLE_MESSAGE)
        problem = None
        name = _detect_page_language(page.recognition.lines)
        if (language := _CODE_BY_LANGUAGE.get(name, page.language)) not in self._installed:
            cause = f"was read without OCR data for {name.title()}, so letters may be wrong."
            problem, language = f"{cause} {format_install_hint(language)}", page.language
        self._language = language
        if _is_single_column_table(page.recognition.lines):
            page.recognize_again(language, is_single_column=True)
        elif language != page.language:
            page.recognize_again(language)
        page.correct_words()
        return page.build_result(raster, problem)

    def _retry_other_orientations(
        self, first: _PageAttempt, raster: Raster
    ) -> tuple[_PageAttempt, str | None]:
        """Return the best attempt, and the language to install if the script has no data."""
        detected = self._runner.detect_orientation(first.image, raster.dpi)
        codes = _CODES_BY_SCRIPT.get(detected[1], ()) if detected else ()
        language = next((c for c in codes if c in self._installed), self._default_language)
        attempts = [first]
        for degrees in [detected[0]] if detected else [0, 90, 270, 180]:
            if (degrees, language) != (0, first.language) and not attempts[-1].is_good:
                attempts.append(_PageAttempt(self._runner, raster, degrees, language))
        best = max(attempts, key=lambda attempt: (attempt.is_good, attempt.confidence))
        return best, codes[0] if codes and language not in codes else None


class _PageAttempt:
    """The recognition of a page after a clockwise rotation by `degrees`."""

    def __init__(
        self, runner: TesseractRunner, raster: Raster, degrees: int, language: str
    ) -> None:
        self._runner, self._dpi = runner, raster.dpi
        image = Image.frombytes("L", raster.size, raster.pixels).rotate(-degrees, expand=True)
        self.image, self._rules, skew_degrees = preprocess_image(image, raster.dpi)
        self._clockwise_radians = math.radians(degrees - skew_degrees)
        self.language = language
        self.recognition = runner.recognize_lines(self.image, raster.dpi, language)
        if not self.recognition.lines:  # Page segmentation discards a few isolated words.
            self.recognize_again(language, is_single_column=True)

    @property
    def confidence(self) -> float:
        return _compute_confidence(self.recognition)

    @property
    def is_good(self) -> bool:
        return self.confidence >= _GOOD_CONFIDENCE

    def recognize_again(self, language: str, *, is_single_column: bool = False) -> None:
        """Recognize with other settings, and keep the result unless it is clearly worse."""
        recognition = self._runner.recognize_lines(
            self.image, self._dpi, language, is_single_column=is_single_column
        )
        if _compute_confidence(recognition) >= self.confidence - 10:
            self.recognition, self.language = recognition, language

    def correct_words(self) -> None:
        def recognize(image: Image.Image) -> list[OcrLine]:
            return self._runner.recognize_lines(
                image, self._dpi, self.language, is_single_column=True
            ).lines

        reread_doubtful_figures(self.recognition.lines, self.image, recognize)
        attach_clause_numbers(self.recognition.lines)
        restore_bullets(self.recognition.lines)
        restore_table_symbols(self.recognition.lines)

    def build_result(self, raster: Raster, problem: str | None) -> OcrResult:
        """Build the result in page coordinates, without the lines that are noise in figures."""
        x, y = raster.origin
        lines = [
            line._replace(
                words=[w._replace(left=w.left + x, right=w.right + x) for w in line.words],
                baseline=line.baseline + y,
            )
            for line in self.recognition.lines
            if any(w.confidence >= _MIN_LINE_CONFIDENCE or w.text[-1].isdigit() for w in line.words)
        ]
        if not self.is_good or len(lines) < 0.8 * len(self.recognition.lines):
            problem = problem or ILLEGIBLE_MESSAGE
        scale = 72 / self._dpi
        rules = [
            (left * scale + x, top * scale + y, right * scale + x, bottom * scale + y)
            for left, top, right, bottom in self._rules
        ]
        page_height = raster.page_height or self.image.height * scale
        return OcrResult(lines, rules, page_height, problem, self._invert_rotation(raster))

    def _invert_rotation(self, raster: Raster) -> tuple[float, ...]:
        """Return the transformation back to `raster`. Each rotation keeps the image's center."""
        (x, y), (target_x, target_y) = (
            (raster.origin[0] + 36 * width / self._dpi, raster.origin[1] + 36 * height / self._dpi)
            for width, height in (self.image.size, raster.size)
        )
        cos, sin = math.cos(self._clockwise_radians), math.sin(self._clockwise_radians)
        return cos, -sin, sin, cos, target_x - x * cos - y * sin, target_y + x * sin - y * cos


def _compute_confidence(recognition: Recognition) -> float:
    """Return the mean confidence per character, or 0 if the page must be rotated."""
    words = [word for line in recognition.lines for word in line.words]
    if recognition.is_sideways or not words:
        return 0.0
    return sum(w.confidence * len(w.text) for w in words) / sum(len(w.text) for w in words)


def _detect_page_language(lines: list[OcrLine]) -> str:
    """Return the language's name, or "" if the page has too few stop words to tell."""
    text = " ".join(word.text for line in lines for word in line.words)
    name = detect_language(text)
    is_default = name == ENGLISH and len(get_stop_words(name).intersection(text.split())) < 3
    return "" if is_default else name


def _is_single_column_table(lines: list[OcrLine]) -> bool:
    """Return whether segmentation split table rows into blocks, on a page without prose columns."""
    blocks = defaultdict(list)
    for line in lines:
        blocks[line.block].append(line)
    prose_blocks = {
        index
        for index, block in blocks.items()
        if median(sum(w.text[0].isalpha() for w in x.words) for x in block) >= _MIN_PROSE_WORDS
    }
    split_row_count = prose_row_count = 0
    ordered = sorted(lines, key=lambda line: line.baseline)
    for above, line in pairwise(ordered):
        if above.block != line.block:
            distance = (line.baseline - above.baseline) / line.size
            if {above.block, line.block} <= prose_blocks:
                prose_row_count += distance < 0.8
            else:
                split_row_count += distance < 0.4
    return split_row_count >= _MIN_TABLE_ROWS > prose_row_count
