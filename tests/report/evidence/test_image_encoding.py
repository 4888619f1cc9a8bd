"""Small page images keep what a reader of the page would see."""

import io

import pypdfium2
import pytest
from PIL import Image

from leadline.report.evidence.image_encoding import encode_image
from tests.documents.samples import build_lines, build_pdf

LINES = build_lines(780, *(f"Clause {n}: the fee is {n * 7919:,} euros a year." for n in range(20)))


def render_items(items):
    return pypdfium2.PdfDocument(build_pdf(items))[0].render(2, crop=(0, 421, 200, 0)).to_pil()


def decode_image(data):
    return Image.open(io.BytesIO(data)).convert("RGB")


def test_plain_text_loses_gray_levels_before_resolution():
    image = render_items(LINES)
    images = [decode_image(encode_image(image, max_bytes)) for max_bytes in (100_000, 40_000, 1)]
    assert [(len(x.getcolors()), x.width) for x in images] == [(4, 790), (2, 790), (2, 592)]


def test_gradient_keeps_its_shades():
    image = decode_image(encode_image(Image.radial_gradient("L"), 1))
    assert len(image.getcolors(2**24)) > 50


@pytest.mark.parametrize("color", [(0.75, 0.75, 0.75), (0.85, 0.85, 0.85), (1, 0, 0)])
def test_pale_or_colored_text_survives_smallest_budget(color):
    items = [*LINES, lambda canvas: canvas.setFillColorRGB(*color), (450, "Not binding: 500 euros")]
    image = decode_image(encode_image(render_items(items), 1))
    line = image.crop((0, int(image.height * 0.9), image.width, image.height))
    darkest = [minimum / 255 for minimum, _ in line.getextrema()]
    assert darkest[1] < max(color[1] + 0.1, 0.3)
    assert darkest[0] > color[0] - 0.5
