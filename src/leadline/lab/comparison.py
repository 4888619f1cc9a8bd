"""Entry point of the design comparison, which validates its input before importing torch."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from random import Random

from leadline.core.document import Document
from leadline.core.errors import require_extra
from leadline.core.model import ProgressCallback
from leadline.documents.collection import describe_documents
from leadline.lab.config import DEFAULT_DESIGNS, LabSettings, parse_design, require_range
from leadline.lab.results import DesignComparison
from leadline.text.filler import generate_sentences
from leadline.tokens.escaping import sanitize_unicode

DEFAULT_SEED_COUNT = 3
DEFAULT_COST_LENGTHS = (128, 256, 512, 1024, 2048, 4096)
_GENERATED_SENTENCES = 10_000
_MAX_SEEDS = 100
_COST_LENGTH_RANGE = (16, 65_536)


def compare_designs(
    designs: Sequence[str],
    settings: LabSettings,
    *,
    documents: Sequence[Document] = (),
    seeds: int = DEFAULT_SEED_COUNT,
    cost_lengths: Sequence[int] = DEFAULT_COST_LENGTHS,
    out: str | Path | None = None,
    max_time_s: float | None = None,
    on_progress: ProgressCallback = lambda *_: None,
) -> DesignComparison:
    """Train and compare `designs` (default: all) on `documents` (default: generated prose)."""
    selected = tuple(dict.fromkeys(map(parse_design, designs))) or DEFAULT_DESIGNS
    require_range("seeds", seeds, 1, _MAX_SEEDS)
    for tokens in cost_lengths:
        require_range("cost_lengths", tokens, *_COST_LENGTH_RANGE)
    texts = (document.text for document in documents)
    text = " ".join(
        texts if documents else islice(generate_sentences(Random(0)), _GENERATED_SENTENCES)
    )
    with require_extra("local"):
        from leadline.lab.experiment import Experiment

    data, lengths = sanitize_unicode(text).encode(), sorted(set(cost_lengths))
    comparison = Experiment(settings, data, selected, seeds, lengths, out, on_progress).run(
        max_time_s
    )
    return replace(comparison, text=describe_documents(documents))
