"""Indexing, ranking and link expansion, behind `Corpus`."""

from leadline.retrieval.corpus import Corpus
from leadline.retrieval.evidence import Evidence
from leadline.retrieval.snapshot import CorpusFile, CorpusSnapshot

__all__ = ["Corpus", "CorpusFile", "CorpusSnapshot", "Evidence"]
