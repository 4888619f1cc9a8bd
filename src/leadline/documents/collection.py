"""Read the documents under several paths, without an index."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypedDict

from leadline.core.document import Document, Skipped
from leadline.core.errors import InputError, UnreadableError
from leadline.core.model import ProgressCallback
from leadline.core.paths import expand_user_path
from leadline.documents.access import EXCLUSION_REASONS, SkippedPath, filter_permitted
from leadline.documents.credentials import contains_credential
from leadline.documents.file_status import is_pipe
from leadline.documents.labels.local_database import LocalLabelDatabase
from leadline.documents.labels.policy import Labels, parse_labels
from leadline.documents.labels.tracker import LabelTracker
from leadline.documents.ocr.session import configure_ocr
from leadline.documents.paths import STANDARD_INPUT, Paths, get_working_directory, resolve_path
from leadline.documents.reading import read_bytes, read_document, read_storable_text
from leadline.documents.walk import DiscoveredFile, find_files

TextPaths = str | Path | Sequence[str | Path]
GENERATED_TEXT_NAME = "generated prose"


class ReadOptions(TypedDict, total=False):
    """The keyword arguments of `read_whole` that select and open files."""

    labels: Labels
    ignore: bool
    password: str | None
    encoding: str | None


def read_documents(
    paths: Paths,
    *,
    labels: Labels = None,
    ignore: bool = True,
    password: str | None = None,
    encoding: str | None = None,
    outline: bool = True,
    on_progress: ProgressCallback | None = None,
) -> Iterator[Document | Skipped]:
    """Read files, directories and "-" (standard input), one document at a time.

    Args:
        paths: One path or several. Directories are walked recursively.
        labels: The caller's labels. A labeled file is read only if they permit it.
        ignore: If false, also read ignored files and dependency trees.
        password: The password of encrypted PDFs.
        encoding: The encoding of text files. By default it is detected.
        outline: If false, skip section detection, which dominates the time for plain text.
        on_progress: Called during OCR with a description, a completed count and a total.

    Yields:
        A `Document` for each readable file, whose `skipped` lists its pages without text, and a
        `Skipped` for each other path.

    Raises:
        InputError: `labels` or `encoding` is invalid.
    """
    names = [str(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    file_names = [name for name in names if name != STANDARD_INPUT]
    files, skipped = _find_permitted_files(file_names, labels, ignore, encoding)
    yield from skipped
    cacheable_paths = {file.path for file in files if not (password or is_pipe(file.stat))}
    inputs = [(STANDARD_INPUT, None, True)] if STANDARD_INPUT in names else []
    for source, path, is_named in [*inputs, *((f.source, f.path, f.is_named) for f in files)]:
        try:
            data = read_bytes(source, path)
            if not is_named and contains_credential(data):
                raise UnreadableError(source, EXCLUSION_REASONS["credential"], kind="credential")
            with configure_ocr(may_cache=path in cacheable_paths, on_progress=on_progress):
                document = read_document(
                    source, data, password=password, encoding=encoding, outline=outline
                )
            yield document
        except UnreadableError as error:
            yield Skipped(source, None, error.reason, error.kind)


def _find_permitted_files(
    names: list[str], labels: Labels, ignore: bool, encoding: str | None
) -> tuple[Sequence[DiscoveredFile], Sequence[Skipped]]:
    label_set = parse_labels(labels)
    listing = find_files(names, ignore=ignore)
    policy = LabelTracker(LocalLabelDatabase()).update_policy(
        listing.files, partial(read_storable_text, encoding=encoding)
    )
    directory = get_working_directory()
    unlisted = [SkippedPath(resolve_path(item.source, directory), item) for item in listing.skipped]
    unlisted += map(SkippedPath.from_excluded, listing.excluded)
    return filter_permitted(listing.files, unlisted, policy, label_set)


def read_permitted_bytes(source: str, labels: Labels) -> bytes:
    """Read the one regular file `source`. Raises InputError unless `labels` permit it."""
    if source == STANDARD_INPUT:
        raise InputError("Standard input cannot be read again. Pass a file's path.")
    files, skipped = _find_permitted_files([source], labels, True, None)
    if len(files) == 1 and files[0].is_named and not is_pipe(files[0].stat):
        return read_bytes(source, files[0].path)
    if skipped and not files:
        raise UnreadableError(source, skipped[0].reason, kind=skipped[0].kind)
    raise UnreadableError(source, "cannot be read. Check the path. Labeled files need `labels`.")


def read_whole(
    paths: Paths,
    *,
    labels: Labels = None,
    ignore: bool = True,
    password: str | None = None,
    encoding: str | None = None,
    leave_out: Callable[[str], bool] | None = None,
) -> tuple[list[Document], list[Skipped]]:
    """Return all the documents of `read_documents`, and the files and pages without text.

    The arguments are those of `read_documents`, and `leave_out` returns whether to exclude a
    source. Raises InputError if no document remains.
    """
    items = read_documents(
        paths, labels=labels, ignore=ignore, password=password, encoding=encoding
    )
    selected = [item for item in items if not (leave_out and leave_out(item.source))]
    documents = [item for item in selected if isinstance(item, Document)]
    skipped = [item for item in selected if isinstance(item, Skipped)]
    require_readable(len(documents), skipped)
    return documents, [*skipped, *(page for document in documents for page in document.skipped)]


def read_training_documents(
    paths: TextPaths, output_directory: str | Path | None, read_options: ReadOptions
) -> tuple[list[Document], list[Skipped]]:
    """Call `read_whole`, excluding `output_directory` unless one of `paths` is inside it.

    Otherwise a resumed job would train on its own output files.
    """
    excluded = None if output_directory is None else expand_user_path(output_directory).resolve()

    def is_in_output_directory(source: str | Path) -> bool:
        return excluded is not None and expand_user_path(source).resolve().is_relative_to(excluded)

    path_list = [paths] if isinstance(paths, str | Path) else paths
    exclude = None if any(map(is_in_output_directory, path_list)) else is_in_output_directory
    return read_whole(path_list, leave_out=exclude, **read_options)


def describe_documents(documents: Sequence[Document]) -> str:
    """Return the source of a single document, else the document count or GENERATED_TEXT_NAME."""
    if len(documents) == 1:
        return documents[0].source
    return f"{len(documents):,} documents" if documents else GENERATED_TEXT_NAME


def require_readable(readable_count: int, skipped: Sequence[Skipped]) -> None:
    """Raise InputError with the first causes in `skipped` if `readable_count` is 0."""
    if readable_count:
        return
    skipped = [item for item in skipped if item.kind not in EXCLUSION_REASONS] or skipped
    if not skipped:
        raise InputError(
            "No files to read. Name a file, a directory, or - for standard input. "
            "Labeled files need `labels`."
        )
    if len(skipped) == 1:
        raise UnreadableError(skipped[0].source, skipped[0].reason, kind=skipped[0].kind)
    causes = " ".join(f"{item.source}: {item.reason}" for item in skipped[:3])
    more = f" And {len(skipped) - 3:,} more." if len(skipped) > 3 else ""
    raise InputError(f"Nothing could be read. {causes}{more}", kind="unreadable")
