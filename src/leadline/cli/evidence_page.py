"""The `--out FILE.html` option of the commands that write an evidence page."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from leadline.cli.options import CorpusOptions
from leadline.cli.output import ProgressLine, write_stderr
from leadline.cli.parameters import declare_option
from leadline.report.escaping import to_single_line

if TYPE_CHECKING:
    from leadline.report.evidence.findings import PageResult
    from leadline.retrieval import Corpus


def declare_page_option() -> Any:
    return declare_option(
        "--out", "FILE.html", "Also write a page that shows each claim beside its source."
    )


def check_page_option(path: str | None, input_paths: Iterable[str]) -> None:
    """Reject an unusable `path` before any document is read or any model is called."""
    if path is not None:
        from leadline.report.evidence.writer import check_page_path

        check_page_path(path, input_paths)


def save_page(
    path: str | None,
    result: PageResult,
    corpus: Corpus,
    options: CorpusOptions,
    progress: ProgressLine,
) -> None:
    """Write the page if `path` is set, and name it on stderr, since stdout may be JSON."""
    if path is not None:
        from leadline.report.evidence.writer import write_evidence_page

        write_evidence_page(
            result,
            corpus,
            path,
            sources=options.sources,
            labels=options.labels,
            on_progress=progress,
        )
        progress.clear()
        write_stderr(f"Wrote {to_single_line(path)}\n")
