"""The SQL tables of access labels, which SQLite and PostgreSQL share.

`labels` has the rules in force on each path. `label_records` binds rules to the identity and
content of each file that was seen, so that they follow it to another path.
"""

import json
import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from leadline.documents.labels.policy import NO_RULES, Rule, Rules

# "bytea" is PostgreSQL's name; SQLite stores a BLOB unchanged in a column of any type.
CREATE_RECORD_TABLES = """
CREATE TABLE label_records (
    host text, path bytea, identity text, digest text, signature text, mtime_ns bigint,
    birth_ns bigint, fingerprint bytea, rules text, labeled_ns bigint, is_current boolean,
    is_uncertain boolean, PRIMARY KEY (host, path, identity, digest)
);
CREATE TABLE label_version (version bigint, assignment_count bigint);
INSERT INTO label_version VALUES (0, 0);
"""
DIRECTORY_DIGEST = "directory"

type RecordKey = tuple[str, str, str, str]


class FileRecord(NamedTuple):
    """One version of a file, or a directory, and all the rules that applied to it.

    `labeled_ns` is when the oldest of `rules` was assigned. A record without rules proves that a
    file was public. Earlier versions of a labeled file stay, with `is_current` false.
    """

    host: str
    path: str
    identity: str
    digest: str
    signature: str = ""
    mtime_ns: int = 0
    birth_ns: int = 0
    fingerprint: bytes = b""
    rules: Rules = NO_RULES
    labeled_ns: int = 0
    is_current: bool = True
    is_uncertain: bool = False

    @property
    def key(self) -> RecordKey:
        return self.host, self.path, self.identity, self.digest


class LabelVersion(NamedTuple):
    """`version` counts all writes, and `assignment_count` those that a user requested."""

    version: int = 0
    assignment_count: int = 0


@dataclass(slots=True)
class LabelState:
    """The content of the tables. Users assign `assigned`; `inherited` followed a file."""

    assigned: dict[str, Rule] = field(default_factory=dict)
    inherited: dict[str, Rules] = field(default_factory=dict)
    records: dict[RecordKey, FileRecord] = field(default_factory=dict)

    def copy(self) -> LabelState:
        return LabelState(dict(self.assigned), dict(self.inherited), dict(self.records))

    def get_rules(self, path: str) -> Rules:
        """Return the rules on `path` itself, without those of its directories."""
        rules = self.inherited.get(path, NO_RULES)
        return rules | {self.assigned[path]} if path in self.assigned else rules

    def get_rules_by_path(self) -> dict[str, Rules]:
        return {path: self.get_rules(path) for path in [*self.assigned, *self.inherited]}

    def add_inherited_rules(self, path: str, rules: Rules) -> None:
        if missing_rules := rules - self.get_rules(path):
            self.inherited[path] = self.inherited.get(path, NO_RULES) | missing_rules


class SqlConnection(Protocol):
    def execute(self, statement: str, values: Sequence[Any] = ..., /) -> Any: ...
    def executemany(self, statement: str, rows: Iterable[Sequence[Any]], /) -> Any: ...


class LabelDatabase(Protocol):
    """A database with the label tables. `host` names this machine in its records."""

    @property
    def host(self) -> str: ...

    def open_transaction(
        self, *, writes: bool = False
    ) -> AbstractContextManager[SqlConnection | None]:
        """Yield None to a reader if the database does not exist."""

    def has_stored_text(self, path: str) -> bool:
        """Return whether other machines can read text under `path`, with or without the file."""


def read_version(connection: SqlConnection) -> LabelVersion:
    return LabelVersion(*connection.execute("SELECT * FROM label_version").fetchone())


def read_rules(connection: SqlConnection) -> LabelState:
    """Read the `labels` table alone."""
    label_sets: dict[tuple[bytes, bytes], set[str]] = {}
    for path, given_to, label in connection.execute("SELECT * FROM labels"):
        label_sets.setdefault((path, given_to), set()).add(label)
    state = LabelState()
    for (encoded_path, given_to), labels in label_sets.items():
        path = os.fsdecode(encoded_path)
        if given_to == encoded_path:
            state.assigned[path] = frozenset(labels)
        else:
            state.inherited[path] = state.inherited.get(path, NO_RULES) | {frozenset(labels)}
    return state


def read_state(connection: SqlConnection) -> LabelState:
    state = read_rules(connection)
    if state.assigned or state.inherited:
        for host, path, *columns in connection.execute("SELECT * FROM label_records"):
            columns[6] = _parse_rules(columns[6])
            record = FileRecord(host, os.fsdecode(path), *columns)
            state.records[record.key] = record
    return state


def write_changes(
    connection: SqlConnection, old: LabelState, new: LabelState, *, is_assignment: bool = False
) -> None:
    """Write the difference between two states, inside a write transaction."""
    if not (old.assigned or old.inherited):  # Records are not read while there are no rules.
        connection.execute("DELETE FROM label_records WHERE NOT EXISTS (SELECT 1 FROM labels)")
    old_rows, new_rows = _build_label_rows(old), _build_label_rows(new)
    # Rows from version 0.2.0 have another `given_to`, so a changed path is written again.
    connection.executemany(
        "DELETE FROM labels WHERE path = ?", stale_paths := {row[:1] for row in old_rows - new_rows}
    )
    connection.executemany(
        "INSERT INTO labels VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        [row for row in new_rows if row not in old_rows or row[:1] in stale_paths],
    )
    changed = [record for key, record in new.records.items() if old.records.get(key) != record]
    stale_keys = [*(old.records.keys() - new.records.keys()), *(r.key for r in changed)]
    connection.executemany(
        "DELETE FROM label_records WHERE host = ? AND path = ? AND identity = ? AND digest = ?",
        [(host, os.fsencode(path), *key) for host, path, *key in stale_keys],
    )
    connection.executemany(
        f"INSERT INTO label_records VALUES ({', '.join('?' * len(FileRecord._fields))})",
        [(r.host, os.fsencode(r.path), *r[2:8], _format_rules(r.rules), *r[9:]) for r in changed],
    )
    connection.execute(
        "UPDATE label_version SET version = version + 1, "
        f"assignment_count = assignment_count + {int(is_assignment)}"
    )


def build_denied_paths_query(labels: Collection[str]) -> tuple[str, list[str]]:
    """Build a query for the paths with a rule that has none of `labels`."""
    placeholders = ", ".join(["NULL", *"?" * len(labels)])
    statement = (
        "SELECT path FROM (SELECT path, given_to FROM labels "
        f"EXCEPT SELECT path, given_to FROM labels WHERE label IN ({placeholders})) AS unmet"
    )
    return statement, list(labels)


def _build_label_rows(state: LabelState) -> set[tuple[bytes, bytes, str]]:
    """`given_to` groups the labels of one rule. It equals `path` for an assigned rule."""
    rules = [(path, path, rule) for path, rule in state.assigned.items()]
    rules += [
        (path, json.dumps(sorted(rule)), rule)
        for path, path_rules in state.inherited.items()
        for rule in path_rules
    ]
    return {
        (os.fsencode(path), os.fsencode(given_to), label)
        for path, given_to, rule in rules
        for label in rule
    }


def _format_rules(rules: Rules) -> str:
    return json.dumps(sorted(map(sorted, rules)))


@lru_cache(maxsize=1024)
def _parse_rules(text: str) -> Rules:
    return frozenset(map(frozenset, json.loads(text)))
