"""Builders of scanned pages and images, and a stand-in for the Tesseract program."""

import io
import os
import random
import shutil
import sys

import pypdfium2
import pytest
from PIL import Image, ImageFilter
from reportlab.lib.utils import ImageReader

from leadline.documents.ocr.installation import find_tesseract
from tests.documents.samples import build_pdf

_TESSERACT = find_tesseract()
requires_tesseract = pytest.mark.skipif(
    not (_TESSERACT and {"eng", "deu", "osd"} <= set(_TESSERACT.languages)),
    reason="needs Tesseract with eng, deu and osd",
)
ENGLISH_LINES = (
    "The tenant shall pay the rent of 1,250 dollars on the first day",
    "of each month, and the landlord shall keep the roof in repair.",
    "Either party may end this lease with a notice of ninety days.",
)
GERMAN_LINES = (
    "Die Kündigung ist spätestens am dritten Werktag zulässig, und",
    "der Mieter hat für die Schäden an den Türen zu zahlen, wenn",
    "sie größer sind als die übliche Abnutzung in der Wohnung.",
)


def render_items(items, size=(420, 110)):
    """Return a 300 dpi image of `build_pdf` items that lie within `size` points of the origin."""
    page = pypdfium2.PdfDocument(build_pdf(items))[0]
    crop = (0, 0, 595 - size[0], 842 - size[1])
    return page.render(300 / 72, crop=crop, grayscale=True).to_pil().copy()


def render_lines(lines=ENGLISH_LINES):
    items = [(20 + 15 * index, line, 12, 20) for index, line in enumerate(reversed(lines))]
    return render_items(items, (420, 35 + 15 * len(lines)))


def build_photograph(size=(900, 600)):
    noise = Image.frombytes("L", size, random.Random(0).randbytes(size[0] * size[1]))
    return Image.blend(
        noise.filter(ImageFilter.SMOOTH), Image.radial_gradient("L").resize(size), 0.4
    )


def encode_image(image, image_format="PNG", **options):
    stream = io.BytesIO()
    image.save(stream, image_format, dpi=(300, 300), **options)
    return stream.getvalue()


def draw_picture(image, x=72, y=400):
    size = [side * 72 / 300 for side in image.size]
    return lambda canvas: canvas.drawImage(ImageReader(image), x, y, *size)


def draw_scanned_page(lines=ENGLISH_LINES):
    page = Image.new("L", (2480, 3508), 255)
    page.paste(render_lines(lines), (200, 900))
    return draw_picture(page, 0, 0)


def hide_tesseract(monkeypatch):
    monkeypatch.setenv("PATH", "")


def select_languages(monkeypatch, directory, *languages):
    """Make `languages` the only installed ones."""
    directory.mkdir(exist_ok=True)
    for language in languages:
        if not (link := directory / f"{language}.traineddata").exists():
            link.symlink_to(os.path.join(_TESSERACT.command[-1], link.name))  # noqa: PTH118
    monkeypatch.setenv("TESSDATA_PREFIX", str(directory))


_FAKE_PROGRAM = """#!{python} -SE
import os, sys, time
width = int(sys.stdin.buffer.read().split(maxsplit=2)[1])
with open({log!r}, "a") as log:
    print(os.getpid(), os.environ["OMP_THREAD_LIMIT"], file=log)
{behavior}
words = "".join(
    f"<s title='bbox {{n * 99}} 500 {{n * 99 + 90}} 540; x_wconf 96'>{{word}}</s>"
    for n, word in enumerate(f"the ferry is {{width}} meters long".split())
)
print(f"<b><d class='ocr_carea'><p><s title='bbox 0 500 600 540'>{{words}}</s></p></d></b>")
"""


def install_fake_tesseract(monkeypatch, directory, behavior=""):
    """Install a program that runs `behavior` and reports its image's width. Return its log."""
    (directory / "tessdata").mkdir(parents=True)
    (directory / "tessdata/eng.traineddata").touch()
    program, log = directory / "tesseract", directory / "calls.log"
    program.write_text(_FAKE_PROGRAM.format(python=sys.executable, log=str(log), behavior=behavior))
    program.chmod(0o755)
    log.touch()
    monkeypatch.setenv("PATH", str(directory))
    monkeypatch.delenv("TESSDATA_PREFIX", raising=False)
    assert shutil.which("tesseract") == str(program)
    return log
