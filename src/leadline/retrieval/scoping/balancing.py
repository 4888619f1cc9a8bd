"""Share a budget among the contracts of one party, when a question does not say which it means."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from leadline.retrieval.families.detection import find_family
from leadline.retrieval.index.view import CorpusView
from leadline.retrieval.ranking.ranker import Ranking
from leadline.retrieval.scoping.groups import Reason
from leadline.retrieval.scoping.types import SelectionBasis

_MAX_BALANCED_DOCUMENTS = 8


def needs_balancing(view: CorpusView, reasons: Collection[Reason]) -> bool:
    """Return whether `view` has a few contracts, which were selected by their party."""
    return (
        1 < len(view.entries) <= _MAX_BALANCED_DOCUMENTS
        and any(reason.basis is SelectionBasis.PARTY for reason in reasons)
        and all((kind := entry.descriptor.kind) and kind.is_contractual for entry in view.entries)
    )


def balance_families(view: CorpusView, ranking: Ranking) -> Ranking:
    """Halve each family's deficit to the best one in log score, which preserves their order."""
    scope, scores = ranking.scope, ranking.scores.copy()
    block_families = np.array([id(find_family(view, entry)) for entry, _ in scope.block_references])
    families = block_families[scope.block_indices[ranking.chunk_indices]]
    for family in set(families.tolist()):
        is_member = families == family
        scores[is_member] /= np.sqrt(scores[is_member].max())
    order = np.argsort(-scores, kind="stable")
    return replace(
        ranking,
        chunk_indices=ranking.chunk_indices[order],
        scores=scores[order],
        term_weights=ranking.term_weights[order],
    )
