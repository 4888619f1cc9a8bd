"""Keep one label database up to date with the files, and assign labels in it."""

import logging
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence

from leadline.documents.labels.local_database import UnwritableHomeError
from leadline.documents.labels.policy import NO_RULES, AccessPolicy, Rule, Rules
from leadline.documents.labels.propagation import LabelPropagation, TextReader
from leadline.documents.labels.records import HostRecords
from leadline.documents.labels.tables import (
    DIRECTORY_DIGEST,
    FileRecord,
    LabelDatabase,
    LabelState,
    LabelVersion,
    read_state,
    read_version,
    write_changes,
)
from leadline.documents.paths import is_inside, iter_path_ancestors
from leadline.documents.walk import DiscoveredFile

logger = logging.getLogger(__name__)


class LabelTracker:
    """Caches the state of `database` until its version changes."""

    def __init__(self, database: LabelDatabase) -> None:
        self._database = database
        self._version: LabelVersion | None = None
        self._state = LabelState()

    def get_revision(self) -> object:
        """Return a value that changes with the labels and with the targets of labeled links."""
        self._load_state()
        return self._version, self._resolve_links()

    def is_labeled(self, path: str) -> bool:
        """Return whether `path` itself has a rule."""
        self._load_state()
        return bool(self._state.get_rules(path))

    def update_policy(self, files: Sequence[DiscoveredFile], read_text: TextReader) -> AccessPolicy:
        """Carry rules to those of `files` that were moved or copied, and return the policy."""
        state = self._update_state(lambda state: self._propagate(state, files, read_text))
        return AccessPolicy(
            state.get_rules_by_path(),
            frozenset(
                record.path
                for record in state.records.values()
                if record.is_current and record.is_uncertain and record.path in state.inherited
            ),
        )

    def add_rules(self, rules_by_path: Mapping[str, Rules]) -> None:
        """Add rules that another database contains."""

        def add(state: LabelState) -> None:
            for path, rules in rules_by_path.items():
                state.add_inherited_rules(path, rules)

        self._update_state(add)

    def assign_labels(
        self,
        paths: Collection[str],
        rule: Rule,
        files: Sequence[DiscoveredFile],
        read_text: TextReader,
    ) -> None:
        """Replace the rules on `paths` by `rule`, or remove them if it is empty.

        `files` are those under `paths`. The old rules apply until the last step, so that an
        interruption leaves every file at least as restricted as before.
        """
        labeled_ns = time.time_ns()
        assigned_paths: set[str] = set()

        def add_rule(state: LabelState) -> None:
            for path in paths:
                if path in state.assigned:
                    assigned_paths.add(path)
                if rules := state.get_rules(path):
                    state.inherited[path] = rules
                state.assigned.pop(path, None)
                if rule:
                    state.assigned[path] = rule
            if rule:
                _set_labeled_time(state, self._database.host, paths, rule, labeled_ns)

        def remove_old_rules(state: LabelState) -> None:
            for path in paths:
                if old_rules := state.inherited.pop(path, NO_RULES) - {rule}:
                    _replace_rules(state, path, old_rules, rule, path in assigned_paths)

        self._update_state(add_rule, is_assignment=True)
        roots = paths if rule else ()
        self._update_state(lambda state: self._propagate(state, files, read_text, roots))
        self._update_state(remove_old_rules, is_assignment=True)

    def erase_fingerprints(self, roots: Collection[str]) -> None:
        """Delete what is recorded about the unlabeled files under `roots`."""

        def erase(state: LabelState) -> None:
            for key, record in list(state.records.items()):
                if not record.rules and any(is_inside(record.path, root) for root in roots):
                    del state.records[key]

        self._update_state(erase)

    def _propagate(
        self,
        state: LabelState,
        files: Sequence[DiscoveredFile],
        read_text: TextReader,
        assigned_roots: Collection[str] = (),
    ) -> None:
        if not (state.assigned or state.inherited):
            return
        for target, rule in self._resolve_links():
            state.add_inherited_rules(target, frozenset({rule}))
        self._expire_inherited_rules(state)
        records = HostRecords(state, self._database.host)
        LabelPropagation(records, read_text, assigned_roots).run(files)

    def _expire_inherited_rules(self, state: LabelState) -> None:
        """Delete the inherited rules of paths that no longer exist. Their records keep them."""
        if missing_paths := {path for path in state.inherited if not os.path.lexists(path)}:
            host = self._database.host
            for path in missing_paths & {r.path for r in state.records.values() if r.host == host}:
                if not self._database.has_stored_text(path):
                    del state.inherited[path]

    def _resolve_links(self) -> list[tuple[str, Rule]]:
        """Return the current target of each labeled path that leads through a symbolic link."""
        return [
            (target, rule)
            for path, rule in self._state.assigned.items()
            if (target := os.path.realpath(path)) != path
        ]

    def _load_state(self) -> None:
        with self._database.open_transaction() as connection:
            version = LabelVersion() if connection is None else read_version(connection)
            if version != self._version:
                self._state = LabelState() if connection is None else read_state(connection)
                self._version = version

    def _update_state(
        self, update: Callable[[LabelState], None], *, is_assignment: bool = False
    ) -> LabelState:
        """Apply `update` outside a transaction, and again if a user assigned labels meanwhile."""
        while True:
            self._load_state()
            state = self._state.copy()
            update(state)
            try:
                if state == self._state or self._save_state(state, is_assignment):
                    return state
            except UnwritableHomeError as error:
                if is_assignment:
                    raise
                logger.info("The labels of moved files are kept in memory only: %s", error)
                self._state = state
                return state

    def _save_state(self, state: LabelState, is_assignment: bool) -> bool:
        with self._database.open_transaction(writes=True) as connection:
            assert connection is not None and self._version is not None
            stored_version = read_version(connection)
            is_current = stored_version == self._version
            # Two propagations commute, but an assignment must see the rules that they added.
            if stored_version.assignment_count != self._version.assignment_count or (
                is_assignment and not is_current
            ):
                return False
            write_changes(connection, self._state, state, is_assignment=is_assignment)
            new_version = read_version(connection)
        self._state, self._version = state, new_version if is_current else None
        return True


def _set_labeled_time(
    state: LabelState, host: str, paths: Collection[str], rule: Rule, labeled_ns: int
) -> None:
    """Add a placeholder record for each new root, from which its files take `labeled_ns`."""
    current = {r.path: r for r in state.records.values() if r.is_current and r.host == host}
    for path in paths:
        record = current.get(path) or FileRecord(host, path, "", "")
        if not record.rules:
            record = record._replace(rules=frozenset({rule}), labeled_ns=labeled_ns, signature="")
            state.records[record.key] = record


def _replace_rules(
    state: LabelState, root: str, old_rules: Rules, new_rule: Rule, was_assigned: bool
) -> None:
    """Replace `old_rules` in the records under `root`, so that they do not restore them.

    Copies elsewhere follow a rule that the user had assigned. Files that left `root` do not.
    """
    is_missing = not os.path.lexists(root)
    records = [
        record
        for record in state.records.values()
        if is_inside(record.path, root)
        and (record.digest != DIRECTORY_DIGEST or record.is_current or is_missing)
        and (is_missing or os.path.lexists(record.path))
    ]
    identities = {record.identity for record in records if record.is_current} - {""}
    digests = {r.digest for r in records if r.is_current and was_assigned} - {"", DIRECTORY_DIGEST}
    records += [
        r for r in state.records.values() if r.identity in identities or r.digest in digests
    ]
    new_rules = frozenset({new_rule} if new_rule else ())
    for record in records:
        if not old_rules.isdisjoint(inherited := state.inherited.get(record.path, NO_RULES)):
            inherited = inherited - old_rules
            if not is_inside(record.path, root):
                inherited |= new_rules
            state.inherited[record.path] = inherited
            if not inherited:
                del state.inherited[record.path]
    for record in records:
        if old_rules.isdisjoint(record.rules):
            continue
        rules = (record.rules - old_rules) | new_rules
        if record.is_current:
            rules = rules.union(*map(state.get_rules, iter_path_ancestors(record.path)))
        state.records[record.key] = record._replace(rules=rules, is_uncertain=False)
        if not rules and (not record.is_current or record.digest == DIRECTORY_DIGEST):
            del state.records[record.key]
