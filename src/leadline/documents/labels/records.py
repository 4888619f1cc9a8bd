"""Look up and replace the records of one host's files and directories."""

import os
from collections.abc import Iterable

from leadline.core.paths import format_signature
from leadline.documents.file_status import is_settled, read_birth_time_ns
from leadline.documents.labels.policy import NO_RULES, Rules
from leadline.documents.labels.tables import DIRECTORY_DIGEST, FileRecord, LabelState
from leadline.documents.paths import iter_path_ancestors


class HostRecords:
    """A view that modifies `state`. `current` has the latest record of each path on `host`."""

    def __init__(self, state: LabelState, host: str) -> None:
        self.state = state
        self.host = host
        self.current = {
            r.path: r for r in state.records.values() if r.is_current and r.host == host
        }
        self._directory_rules: dict[str, Rules] = {}

    def get_rules(self, path: str) -> Rules:
        """Return the rules on `path` and on the directories above it."""
        parent = get_parent(path)
        if parent not in self._directory_rules:
            self._directory_rules[parent] = NO_RULES if parent == path else self.get_rules(parent)
        return self._directory_rules[parent] | self.state.get_rules(path)

    def add_rules(self, path: str, rules: Rules) -> None:
        if missing_rules := rules - self.get_rules(path):
            self.state.add_inherited_rules(path, missing_rules)
            if path in self._directory_rules:
                self._directory_rules.clear()

    def get_labeled_ns(self, path: str, sources: Iterable[FileRecord]) -> int:
        """Return the earliest labeling time of `sources`, `path` and the directories above it."""
        ancestors = filter(None, map(self.current.get, iter_path_ancestors(path)))
        return min((r.labeled_ns for r in [*sources, *ancestors] if r.rules), default=0)

    def build_record(self, path: str, status: os.stat_result, digest: str) -> FileRecord:
        birth_ns = read_birth_time_ns(path, status)
        identity = f"{status.st_ino}:{birth_ns}" if birth_ns else f"{status.st_ino}@{status.st_dev}"
        record = FileRecord(self.host, path, identity, digest, birth_ns=birth_ns)
        if digest == DIRECTORY_DIGEST:
            return record
        signature = format_signature(status) if is_settled(status) else ""
        return record._replace(signature=signature, mtime_ns=status.st_mtime_ns)

    def put_record(self, record: FileRecord) -> None:
        """Make `record` the current one of its path."""
        if previous := self.current.get(record.path):
            self.retire_record(previous)
        self.state.records[record.key] = self.current[record.path] = record

    def put_directory(
        self, record: FileRecord, sources: Iterable[FileRecord], *, is_uncertain: bool
    ) -> None:
        """Add the rules of `sources` to a directory, and record it if it has any rule."""
        path, sources = record.path, list(sources)
        self.add_rules(path, merge_rules(sources))
        if rules := self.get_rules(path):
            labeled_ns = self.get_labeled_ns(path, sources)
            self.put_record(
                record._replace(rules=rules, labeled_ns=labeled_ns, is_uncertain=is_uncertain)
            )

    def retire_record(self, record: FileRecord) -> None:
        """Keep a labeled record as an earlier version, and delete a public one."""
        del self.current[record.path], self.state.records[record.key]
        if record.rules:
            self.state.records[record.key] = record._replace(is_current=False)


def merge_rules(records: Iterable[FileRecord]) -> Rules:
    return NO_RULES.union(*(record.rules for record in records))


def get_parent(path: str) -> str:
    return os.path.dirname(path)  # noqa: PTH120
