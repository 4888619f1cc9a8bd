"""Render a page of a PDF or an image file, in the coordinates of its `PageBox`es."""

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from leadline.core.errors import InputError, UnreadableError
from leadline.documents.collection import read_permitted_bytes
from leadline.documents.isolation import WorkerCrashedError, run_isolated
from leadline.documents.labels.policy import Labels
from leadline.documents.readers import IMAGE_SIGNATURES
from leadline.documents.readers.base import DocumentParseError, InputFile

_WORKER_MODULE = "leadline.documents.readers.page_rendering"
_DEFAULT_DPI = 100
_MIN_DPI, _MAX_DPI = 10, 600


@dataclass(frozen=True, slots=True)
class PageImage:
    """A page as it is displayed. A box starts at `box.x0 / width_points` of the image's width."""

    data: bytes = field(repr=False)
    media_type: str
    width_points: float
    height_points: float


def detect_page_format(data: bytes) -> Literal["pdf", "image"] | None:
    """Return the format of `data`, if it is one whose pages have boxes."""
    if data.startswith(IMAGE_SIGNATURES):
        return "image"
    return "pdf" if b"%PDF-" in data[:1024] and not data.startswith(b"PK") else None


def render_page(
    source: str | Path,
    page: int = 1,
    *,
    dpi: float = _DEFAULT_DPI,
    labels: Labels = None,
    password: str | None = None,
) -> PageImage:
    """Render one page of a PDF, PNG, JPEG or TIFF file.

    Args:
        source: The file's path.
        page: The 1-based physical page.
        dpi: The resolution, from 10 to 600. A very large page is scaled down.
        labels: The caller's labels. A labeled file is read only if they permit it.
        password: The password of an encrypted PDF.

    Returns:
        The page as a WebP image, with its size in the points of `find_boxes`.

    Raises:
        InputError: The file is missing, not permitted, unreadable or in another format, or `page`
            or `dpi` is out of range.
    """
    data = read_permitted_bytes(str(source), labels)
    return render_pages(str(source), data, [page], dpi=dpi, password=password)[0]


def render_pages(
    source: str,
    data: bytes,
    pages: list[int],
    *,
    dpi: float = _DEFAULT_DPI,
    password: str | None = None,
) -> list[PageImage]:
    """Render `pages` of `data`, as `render_page` does. The caller checks the permissions."""
    if not _MIN_DPI <= dpi <= _MAX_DPI:
        raise InputError(f"`dpi` must be in [{_MIN_DPI}, {_MAX_DPI}], got {dpi}.")
    if not (page_format := detect_page_format(data)):
        raise UnreadableError(source, "is no PDF or image, so it has no page to render.")
    call = InputFile(data, "", password), page_format == "pdf", pages, dpi
    try:
        with closing(run_isolated(_WORKER_MODULE, [call])) as parts:
            return [PageImage(*part) for part in parts]
    except DocumentParseError as error:
        raise UnreadableError(source, str(error), kind=error.kind) from error
    except WorkerCrashedError as error:
        reason = "has a page that is damaged, or too complex to render. Save it again."
        raise UnreadableError(source, reason) from error
