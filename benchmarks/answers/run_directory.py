"""Store a run's prompts and responses as JSON Lines, so that every step is resumable."""

import hashlib
import json
from itertools import islice
from pathlib import Path

from benchmarks.answers import sets

# The number of groups per set, and of questions per group.
SIZES = {
    "tuning": {"xquad_en": (3, 16), "nq_oracle": (3, 14), "cuad": (6, 5)}
    | {"xquad_none": (3, 7), "nq_none": (3, 6), "cuad_none": (6, 3)},
    "held-out": {"xquad_en": (2, 20), "nq_oracle": (2, 20), "cuad": (4, 5)}
    | {"xquad_none": (2, 10), "nq_none": (2, 10), "cuad_none": (4, 3)},
}


class RunDirectory:
    """The directory's name begins with the part of the data that it uses: tuning or held-out."""

    def __init__(self, path):
        self.path = Path(path).resolve()
        self.part = next((part for part in SIZES if self.path.name.startswith(part)), None)
        if self.part is None:
            raise SystemExit(f"Begin the directory's name with {' or '.join(SIZES)}.")
        self.path.mkdir(parents=True, exist_ok=True)
        self.prompts = {(row["arm"], row["case"]): row for row in self._read_rows("prompts")}
        self.responses = {(row["model"], row["digest"]): row for row in self._read_rows("replies")}

    def load_groups(self, name):
        """Return the groups of set `name`, limited to `SIZES`."""
        group_count, question_count = SIZES[self.part][name]
        groups = islice(sets.iter_groups(name, self.part), group_count)
        return [
            sets.Group(group.name, group.texts, group.cases[:question_count]) for group in groups
        ]

    def merge_groups(self, names=sets.SETS):
        """Merge the groups that share files, and interleave the sets round-robin."""
        merged, positions = {}, {}
        for name in names:
            for position, group in enumerate(self.load_groups(name)):
                merged.setdefault(group.name, sets.Group(group.name, group.texts, []))
                merged[group.name].cases.extend(group.cases)
                positions[group.name] = position
        return [merged[name] for name in sorted(merged, key=positions.get)]

    def list_missing_cases(self, arm, group):
        return [case for case in group.cases if (arm, case.id) not in self.prompts]

    def add_prompt(self, arm, case, system, user, passages=()):
        """Store a prompt. Identical prompts share a digest, and so a response."""
        digest = hashlib.sha256(f"{system}\0{user}".encode()).hexdigest()[:24]
        row = {"arm": arm, "case": case.id, "system": system, "user": user, "digest": digest}
        self.prompts[arm, case.id] = self._append_row("prompts", row | {"passages": passages})

    def add_response(self, model, digest, text, tokens, seconds):
        row = {"model": model, "digest": digest, "text": text, "tokens": tokens, "seconds": seconds}
        self.responses[model, digest] = self._append_row("replies", row)

    def _read_rows(self, name):
        file = self.path / f"{name}.jsonl"
        return map(json.loads, file.read_text().splitlines()) if file.exists() else []

    def _append_row(self, name, row):
        with (self.path / f"{name}.jsonl").open("a") as file:
            print(json.dumps(row), file=file)
        return row
