"""`write_evidence_page`: check the output path, read the sources and render the page."""

import os
import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from datetime import date
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from leadline.context.formatting import format_page_range
from leadline.core.document import Citation, Validity
from leadline.core.errors import InputError
from leadline.core.model import ProgressCallback
from leadline.core.paths import expand_user_path, write_text_atomically
from leadline.documents.labels.policy import Labels, parse_labels
from leadline.documents.paths import Paths
from leadline.report.evidence.excerpts import normalize_line_breaks
from leadline.report.evidence.findings import Finding, PageContent, PageResult, build_content
from leadline.report.evidence.sources import SourceRequest, SourceView, read_sources
from leadline.report.html import render_template
from leadline.retrieval import CorpusSnapshot
from leadline.retrieval.opening import CorpusSource, open_corpus

_GENERATOR_TAG = b'<meta name="generator" content="Leadline evidence page">'
_HEAD_BYTES = 1024


def write_evidence_page(
    result: PageResult,
    corpus: CorpusSource,
    path: str | os.PathLike[str],
    *,
    sources: Paths | None = None,
    labels: Labels = None,
    on_progress: ProgressCallback | None = None,
) -> Path:
    """Write one offline HTML file that shows each claim or cell of `result` beside its source.

    The file has mode 0600. It contains the cited pages, so it is as confidential as they are.

    Args:
        result: An `Answer`, a list of them, a `Verification` or a `ReviewTable`.
        corpus: The `Corpus` or the paths that `result` came from.
        path: The file to write, ending in .html. An existing file is replaced.
        sources: Read only these files and directories of the corpus.
        labels: The caller's access labels. Of a file that they do not permit, or that has changed
            or is gone, the page has only the quote that `result` contains.
        on_progress: Called with a description, a completed count and a total.

    Returns:
        The path of the file.

    Raises:
        InputError: `path` is not a writable HTML file, or is one of the documents.
        ModelError: The store fails.
    """
    output_path, content = check_page_path(path), build_content(result)
    labels = parse_labels(labels)
    with ExitStack() as stack:
        snapshot = None
        with suppress(InputError):  # Every file is gone, which each source then reports.
            opened = stack.enter_context(open_corpus(corpus, on_progress))
            snapshot = opened.create_snapshot(sources=sources, labels=labels)
        if snapshot:
            check_page_path(path, (file.path for file in snapshot.files))
        column_count = 1 if content.fields else 2  # A table leaves the sources less width.
        requests = {x: _list_requests(x, snapshot, column_count) for x in content.findings}
        by_priority = sorted(requests, key=lambda finding: not finding.status.needs_review)
        ordered = (request for finding in by_priority for request in requests[finding])
        views = read_sources(ordered, snapshot, on_progress)
    page = _render_page(content, {x: [views[key] for key in keys] for x, keys in requests.items()})
    try:
        output_path.parent.mkdir(parents=True, exist_ok=True)
        write_text_atomically(output_path.resolve(), page)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Check its directory and the disk space."
        ) from error
    return output_path


def check_page_path(path: str | os.PathLike[str], input_paths: Iterable[str] = ()) -> Path:
    """Return `path` expanded, if writing it can succeed and replaces no file in `input_paths`."""
    expanded = expand_user_path(path)
    if expanded.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The evidence page is an HTML file, got {path}. End its name in .html.")
    try:
        target = expanded.resolve()
        directory = next(parent for parent in target.parents if parent.exists())
        if not (directory.is_dir() and os.access(directory, os.W_OK | os.X_OK)):
            raise InputError(f"Cannot write {path}: {directory} is not a writable directory.")
        with suppress(FileNotFoundError), target.open("rb") as file:
            head = file.read(_HEAD_BYTES)
            roots = (expand_user_path(name).resolve() for name in input_paths)
            if head and _GENERATOR_TAG not in head and any(map(target.is_relative_to, roots)):
                raise InputError(f"{path} is one of the documents. Name another output file.")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name another file.") from error
    return expanded


def _list_requests(
    finding: Finding, snapshot: CorpusSnapshot | None, column_count: int
) -> list[SourceRequest]:
    """List the citations of `finding` and their counterparts, for `column_count` columns."""
    cited = list({(x.source, x.start, x.end): x for x in finding.citations}.values())
    shown = list(cited)
    if snapshot:
        for citation in cited:
            shown += _find_counterparts(citation, shown, snapshot)
    # However many amendments lie between them, the text in force is next to the first citation.
    shown[1:] = sorted(shown[1:], key=lambda citation: citation.validity is not Validity.IN_FORCE)
    return [
        SourceRequest(citation, finding.wording if has_value else "", len(shown) > column_count)
        for index, citation in enumerate(shown)
        for has_value in [index == 0 or citation.validity is not Validity.SUPERSEDED]
    ]


def _find_counterparts(
    citation: Citation, shown: Sequence[Citation], snapshot: CorpusSnapshot
) -> list[Citation]:
    """Return the clauses that `citation` supersedes, or that supersede it, if none is `shown`."""
    span = citation.source, citation.start, citation.end
    passages = []
    with suppress(InputError):
        if citation.validity and snapshot.get_passage(*span).text == citation.quote:
            if citation.validity is Validity.SUPERSEDED:
                passages = snapshot.find_overriding_passages(*span)[-1:]
            elif citation.validity is Validity.IN_FORCE:
                overridden = snapshot.find_overridden_passages(*span)
                passages = [x for x in overridden if x.validity is Validity.SUPERSEDED]
    if any(passage.has_overlap(other) for passage in passages for other in shown):
        return []
    return [Citation.from_passage(passage, 0) for passage in passages]


def _render_page(content: PageContent, views: dict[Finding, list[SourceView]]) -> str:
    all_views = [view for finding_views in views.values() for view in finding_views]
    images = dict.fromkeys(figure.image for view in all_views for figure in view.figures)
    names = [view.citation.source for view in all_views]
    names += [group.heading for group in content.groups if content.fields]
    # The common directory takes up space, and can reveal the user's name to the page's readers.
    directory = os.path.commonprefix(names).rpartition(os.sep)[0]  # noqa: RUF071
    directory_pattern = re.compile(rf"(?<!\S){re.escape(directory + os.sep)}" if directory else "")
    style, script = (
        (files("leadline.report") / "templates" / name).read_text(encoding="utf-8")
        for name in ("evidence.css", "evidence.js")
    )
    return render_template(
        "evidence.html",
        content=content,
        views=views,
        finding_ids={finding: number for number, finding in enumerate(views, 1)},
        image_ids={image: number for number, image in enumerate(images, 1)},
        style=style,
        script=script,
        hash_source=lambda text: f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'",
        shorten_name=lambda text: directory_pattern.sub("", text),
        format_page_range=format_page_range,
        normalize_line_breaks=normalize_line_breaks,
        today=date.today().isoformat(),
    )
