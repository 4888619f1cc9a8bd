"""What an agent reads with keyword search over pages, in two ways.

Both get Leadline's text of the right documents, with stemming and stop words. Their queries and
hit lists are free, so only the pages that they read are counted.
"""

import math
import re
from collections import Counter

import Stemmer

from leadline.retrieval.scoping.question import list_content_words

_STEMMER = Stemmer.Stemmer("english")
_K1, _B = 1.2, 0.75


class KeywordSearch:
    """Each method yields lists of page indexes, until every page has been read."""

    def __init__(self, page_texts):
        words = (re.findall(r"\w+", text.lower()) for text in page_texts)
        self._counts = [Counter(_STEMMER.stemWords(page)) for page in words]
        self._page_frequencies = Counter(stem for counts in self._counts for stem in counts)

    def iter_grep_results(self, question):
        """Read all pages with the question's rarest word, then those with the next rarest."""
        remaining = set(range(len(self._counts)))
        for stem in sorted(self._list_stems(question), key=self._page_frequencies.get):
            matches = sorted(index for index in remaining if stem in self._counts[index])
            remaining.difference_update(matches)
            yield matches
        yield sorted(remaining)

    def iter_ranked_results(self, question):
        """Read one page at a time, in the order of their BM25 scores."""
        stems, page_count = self._list_stems(question), len(self._counts)
        mean_length = sum(counts.total() for counts in self._counts) / page_count

        def compute_score(index):
            counts = self._counts[index]
            saturation = _K1 * (1 - _B + _B * counts.total() / mean_length)
            return sum(
                math.log((page_count + 1) / (self._page_frequencies[stem] + 0.5))
                * counts[stem]
                / (counts[stem] + saturation)
                for stem in stems
            )

        return ([index] for index in sorted(range(page_count), key=compute_score, reverse=True))

    def _list_stems(self, question):
        words = re.findall(r"\w+", " ".join(list_content_words(question)).lower())
        return sorted(set(_STEMMER.stemWords(words)) & self._page_frequencies.keys())
