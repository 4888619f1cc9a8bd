"""Labelled texts for the verifier: scripted replies, and WiCE's claims."""

import gzip
import hashlib
import json
from dataclasses import dataclass

from benchmarks.data.loading import load_replies
from benchmarks.retrieval.sets import DATA


@dataclass(frozen=True)
class LabelledText:
    """`documents` maps file names to their text. Texts of one `cluster` are not independent."""

    cluster: str
    documents: dict[str, str]
    question: str
    text: str
    is_supported: bool
    kind: str = ""
    is_long: bool = False


def load_scripted_replies(part):
    return [
        LabelledText(
            reply.document_id,
            {"report.md" if reply.dataset == "tatqa" else "contract.txt": reply.excerpt},
            reply.question,
            reply.reply,
            reply.is_supported,
            reply.kind,
            reply.is_long,
        )
        for reply in load_replies(DATA, part)
    ]


def load_wice_claims(part):
    """Load the half of WiCE's development split that is `part`. A page is in one half only."""
    with gzip.open(DATA / "wice" / "claims.jsonl.gz", "rt", encoding="utf-8") as lines:
        records = list(map(json.loads, lines))
    texts = []
    for record in records:
        digest = hashlib.sha256(record["document"].encode()).hexdigest()
        if ("tuning", "test")[int(digest, 16) % 2] == part:
            documents = {"page.md": record["document"]}
            texts.append(
                LabelledText(digest, documents, "", record["text"], record["is_supported"])
            )
    return texts
