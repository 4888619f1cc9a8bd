"""Accept a `Corpus`, or the paths of one, in the functions that read documents."""

from contextlib import AbstractContextManager, nullcontext

from leadline.core.errors import InputError
from leadline.core.model import ProgressCallback
from leadline.documents.paths import Paths
from leadline.retrieval.corpus import Corpus
from leadline.retrieval.input_document import InputDocument

type CorpusSource = Corpus | Paths


def open_corpus(
    source: CorpusSource, on_progress: ProgressCallback | None = None
) -> AbstractContextManager[Corpus]:
    """Return a context manager for `source`. It closes only a corpus that it opened."""
    if isinstance(source, Corpus):
        return nullcontext(source)
    if isinstance(source, list | tuple) and any(isinstance(x, InputDocument) for x in source):
        raise InputError("`corpus` has an InputDocument. Pass Corpus.from_documents(documents).")
    return Corpus.open(source, on_progress=on_progress)
