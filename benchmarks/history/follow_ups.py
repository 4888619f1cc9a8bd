"""Measure the retrieval recall of a second question: alone, joined to the first, and in a chat.

    python benchmarks/history/follow_ups.py GDPR.pdf [--fast]

The pairs are model-labelled. No language model runs, so the first question has no response.
"""

import argparse

import leadline
from leadline.answering.planning import RequestPlanner
from leadline.answering.settings import AskSettings
from leadline.chat.query_rewriting import rewrite_query, select_evidence
from leadline.chat.transcript import Turn
from leadline.models.client import ModelClient

BUDGET_TOKENS = 1000
BREACH = "Who must be notified of a personal data breach?"
ACCESS = "Must the controller answer a data subject's request for information?"
OFFICER = "When must a data protection officer be designated?"
CHAIR = "Who elects the chair of the Board?"
# Each row: the first question, the second, and a substring of the second's answer.
FOLLOW_UPS = [
    (BREACH, "How quickly?", "72 hours"),
    (BREACH, "And what must it contain?", "describe the nature of the personal data breach"),
    (BREACH, "What about the processor?", "processor shall notify the controller"),
    (ACCESS, "Can they charge for that?", "reasonable fee"),
    (ACCESS, "What is the deadline?", "within one month"),
    (OFFICER, "Can he be dismissed?", "dismissed or penalised"),
    (OFFICER, "What qualifications are needed?", "expert knowledge"),
    (CHAIR, "For how long?", "five years"),
    ("At what age can a child consent to online services?", "Can it be lower?", "13 years"),
    ("What is the right to erasure?", "Are there exceptions?", "freedom of expression"),
    ("Who issues a data protection certification?", "How long is it valid?", "three years"),
    ("Must a controller keep records of processing activities?", "Even a small one?", "250"),
    ("When is an impact assessment required?", "What goes in it?", "systematic description"),
    ("Can a data subject give consent to processing?", "And take it back?", "withdraw"),
]
TOPIC_CHANGES = [
    (BREACH, "And who elects the chair of the Board?", "simple majority"),
    (CHAIR, "What about the maximum fine?", "20 000 000"),
    (OFFICER, "What is pseudonymisation?", "no longer be attributed"),
    (ACCESS, "Does it apply to deceased persons?", "deceased"),
    (BREACH, "What about data portability?", "machine-readable"),
    (CHAIR, "At what age can a child consent to online services?", "16 years"),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("document")
    parser.add_argument("--fast", action="store_true")
    arguments = parser.parse_args()
    corpus = leadline.Corpus.open([arguments.document], fast=arguments.fast)
    settings = AskSettings("retrieve", BUDGET_TOKENS)
    planner = RequestPlanner(corpus.create_snapshot(), ModelClient(leadline.load_model()), settings)

    def search_in_chat(first, second):
        query = rewrite_query(second, [Turn(1, first, "", topic=first)])
        return select_evidence(planner, query, 2 * BUDGET_TOKENS).passages

    methods = {
        "alone": lambda _, second: corpus.search(second, BUDGET_TOKENS),
        "joined": lambda first, second: corpus.search(f"{first} {second}", BUDGET_TOKENS),
        "chat": search_in_chat,
    }
    for kind, rows in (("follow-ups", FOLLOW_UPS), ("new subjects", TOPIC_CHANGES)):
        for name, search in methods.items():
            missed = [
                second
                for first, second, answer in rows
                if not any(answer in " ".join(p.text.split()) for p in search(first, second))
            ]
            print(f"{kind:14}{name:8}{len(rows) - len(missed):3} of {len(rows)}  missed: {missed}")


if __name__ == "__main__":
    main()
