"""A judge without a model, for tests of the checks that run in code."""

from leadline.core.claim import Verdict
from leadline.models.client import ZERO_USAGE
from leadline.verification.judges import Judgement, Relevance


class AcceptingJudge:
    """Accepts every pair, so that any other verdict comes from code. `pairs` records them."""

    is_language_model = False
    usage = ZERO_USAGE

    def __init__(self):
        self.pairs = []

    def describe_limitation(self, language):
        return None

    def judge_pairs(self, pairs):
        self.pairs += pairs
        return [Judgement(Verdict.SUPPORTED)] * len(pairs)

    def judge_relevance(self, case):
        return Relevance()
