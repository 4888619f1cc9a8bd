"""Carry rules to the paths where labeled files were moved, copied or linked.

A pass examines the files that changed since they were recorded. They inherit rules in four steps:

1. A directory with the identity of a labeled one was renamed.
2. A file with the identity of a labeled one was moved or linked.
3. A file with the content of a labeled one was copied, or saved by an editor under a new inode.
4. A new directory that contains such copies may be a copy of a labeled directory.
"""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from leadline.core.paths import format_signature
from leadline.documents import limits
from leadline.documents.file_status import is_pipe, read_birth_time_ns
from leadline.documents.labels.content_matching import (
    MAX_WORD_BYTES,
    ContentIndex,
    Shingles,
    is_too_short_to_match,
    pack_fingerprint,
)
from leadline.documents.labels.records import HostRecords, get_parent, merge_rules
from leadline.documents.labels.tables import DIRECTORY_DIGEST, FileRecord
from leadline.documents.paths import is_inside, iter_path_ancestors
from leadline.documents.walk import DiscoveredFile, find_files

type TextReader = Callable[[DiscoveredFile], str]
"""Returns a file's text, or "" if it has none that may be stored."""


class _ChangedFile(NamedTuple):
    """`record` has the rules of the path and the identity. `previous` is the last version."""

    file: DiscoveredFile
    record: FileRecord
    previous: FileRecord | None


class LabelPropagation:
    """One pass that updates `records`.

    A user has just labeled `assigned_roots`, so the files there inherit nothing from outside.
    """

    def __init__(
        self, records: HostRecords, read_text: TextReader, assigned_roots: Collection[str]
    ) -> None:
        self._records = records
        self._state = records.state
        self._read_text = read_text
        self._assigned_roots = frozenset(assigned_roots)
        self._visited_directories: set[str] = set()
        self._records_by_identity: dict[str, list[FileRecord]] = {}

    def run(self, files: Sequence[DiscoveredFile]) -> None:
        changed = {file.path: file for file in files if self._has_changed(file)}
        if not changed and not self._assigned_roots:
            return
        vanished = self._retire_vanished_records({file.path for file in files})
        for record in [*self._state.records.values(), *vanished]:
            self._records_by_identity.setdefault(record.identity, []).append(record)
        labeled_directories = filter(os.path.isdir, self._state.get_rules_by_path())
        self._match_directories([*map(get_parent, changed), *labeled_directories])
        # The original of a copy may be outside the searched paths, and not yet recorded.
        roots = [*self._state.get_rules_by_path(), *_find_namesakes(self._records, changed)]
        for file in find_files(_drop_nested_paths(roots), ignore=False).files:
            if self._has_changed(file):
                changed.setdefault(file.path, file)
        self._match_directories(map(get_parent, changed))
        current = self._records.current.values()
        public_directories = _collect_directories(r.path for r in current if not r.rules)
        copies = self._match_contents(list(map(self._match_identity, changed.values())), vanished)
        _label_copied_directories(self._records, copies, public_directories)

    def _has_changed(self, file: DiscoveredFile) -> bool:
        record = self._records.current.get(file.path)
        return not is_pipe(file.stat) and (
            record is None
            or record.signature != format_signature(file.stat)
            or not self._records.get_rules(file.path) <= record.rules
        )

    def _retire_vanished_records(self, listed_paths: set[str]) -> list[FileRecord]:
        vanished = [
            record
            for path, record in self._records.current.items()
            if path not in listed_paths and not os.path.lexists(path)
        ]
        for record in vanished:
            self._records.retire_record(record)
        return vanished

    def _find_same_identity(self, record: FileRecord, inode: int) -> list[FileRecord]:
        # A migrated record has only an inode, which a file created since then may have reused.
        migrated = self._records_by_identity.get(str(inode), [])
        return [
            other
            for other in self._records_by_identity.get(record.identity, [])
            + [r for r in migrated if record.birth_ns <= r.mtime_ns]
            if (other.digest == DIRECTORY_DIGEST) == (record.digest == DIRECTORY_DIGEST)
        ]

    def _match_directories(self, directories: Iterable[str]) -> None:
        """Recognize renamed directories, and record the identity of labeled ones (step 1)."""
        paths = {p for directory in set(directories) for p in iter_path_ancestors(directory)}
        for path in sorted(paths - self._visited_directories):
            self._visited_directories.add(path)
            with suppress(OSError):
                status = os.stat(path)  # noqa: PTH116
                record = self._records.build_record(path, status, DIRECTORY_DIGEST)
                previous = self._records.current.get(path)
                is_unchanged = previous is not None and previous.identity == record.identity
                sources = [] if is_unchanged else self._find_same_identity(record, status.st_ino)
                may_be_reused = not record.birth_ns and any(s.path != path for s in sources)
                is_uncertain = may_be_reused or bool(previous and previous.is_uncertain)
                self._records.put_directory(record, sources, is_uncertain=is_uncertain)

    def _match_identity(self, file: DiscoveredFile) -> _ChangedFile:
        """Build the record of `file`, with the rules of its path and its identity (step 2)."""
        record = self._records.build_record(file.path, file.stat, _compute_digest(file))
        previous, rules = self._records.current.get(file.path), self._records.get_rules(file.path)
        if previous and previous.identity == record.identity:
            sources = [previous]
        else:
            sources = self._find_same_identity(record, file.stat.st_ino)
        inherited_rules = merge_rules(sources) - rules
        is_replaced = (
            previous is not None
            and file.path in self._state.inherited
            and record.identity != previous.identity
            and record.digest != previous.digest
        )
        # Unless both records have a birth time, the inode may belong to a new file.
        may_be_reused = not any(
            s.digest == record.digest or (s.birth_ns and record.birth_ns) for s in sources
        )
        record = record._replace(
            rules=rules | inherited_rules,
            labeled_ns=self._records.get_labeled_ns(file.path, sources),
            is_uncertain=is_replaced
            or bool(inherited_rules and may_be_reused)
            or any(source.is_uncertain for source in sources),
        )
        return _ChangedFile(file, record, sources[-1] if sources else previous)

    def _match_contents(
        self, changes: list[_ChangedFile], vanished: list[FileRecord]
    ) -> list[tuple[str, str]]:
        """Record `changes`, and return the path of each copy and of its original (step 3)."""
        paths = {change.file.path for change in changes}
        identities = {change.record.identity for change in changes}
        # A public file that is about to be recorded again may have become labeled.
        contents = ContentIndex(
            (
                record
                for record in self._state.records.values()
                if record.digest != DIRECTORY_DIGEST
                and (
                    record.rules
                    or not (record.path in paths or self._records.get_rules(record.path))
                )
            ),
            [r for r in vanished if r.identity not in identities and self._is_known_by_name(r)],
        )
        # Originals come before their copies.
        changes.sort(key=lambda c: (not c.record.rules, c.record.birth_ns, c.file.stat.st_ctime_ns))
        copies: list[tuple[str, str]] = []
        for change in changes:
            record, originals = self._match_content(change, contents)
            self._records.add_rules(record.path, record.rules)
            self._records.put_record(record)
            contents.add_record(record)
            copies += [(record.path, original.path) for original in originals]
        return copies

    def _is_known_by_name(self, record: FileRecord) -> bool:
        """Return whether only the name of a vanished file could identify its edited version."""
        if not record.rules or record.digest in ("", DIRECTORY_DIGEST):
            return False
        # The directory of a file that is labeled alone has no record, and may have been renamed.
        return is_too_short_to_match(record) or (
            record.path in self._state.assigned and not os.path.lexists(get_parent(record.path))
        )

    def _match_content(
        self, change: _ChangedFile, contents: ContentIndex
    ) -> tuple[FileRecord, list[FileRecord]]:
        """Return the record with its fingerprint and the rules of its originals, and those."""
        file, record, previous = change
        if previous and not previous.rules <= record.rules:
            previous = None
        if previous and record.digest and previous.digest == record.digest:
            return record._replace(fingerprint=previous.fingerprint), []
        shingles = Shingles(self._read_text(file))
        roots = [p for p in iter_path_ancestors(file.path) if p in self._assigned_roots]
        matches = list(
            contents.find_matches(
                record,
                file.stat.st_ctime_ns,
                shingles,
                previous,
                lambda other: not roots or is_inside(other.path, roots[-1]),
            )
        )
        # Unrelated files may have the same single word, so it is no proof of a copy.
        is_word = file.stat.st_size <= MAX_WORD_BYTES and not shingles.hashes
        sources = [match.record for match in matches]
        if matches:
            is_copy = any(match.is_certain and not match.record.is_uncertain for match in matches)
            record = record._replace(
                rules=record.rules | merge_rules(sources),
                labeled_ns=self._records.get_labeled_ns(file.path, [record, *sources]),
                # The user who labeled this file otherwise must learn why it needs another label.
                is_uncertain=bool(record.rules) or is_word or not is_copy,
            )
        fingerprint = pack_fingerprint(contents.extend_fingerprint(shingles, record.rules))
        return record._replace(fingerprint=fingerprint), [] if is_word else sources


def _label_copied_directories(
    records: HostRecords, copies: Iterable[tuple[str, str]], public_directories: set[str]
) -> None:
    """Label a new directory that repeats a labeled one, and so the files added to it (step 4)."""
    directories = {
        r.path: r for r in records.state.records.values() if r.digest == DIRECTORY_DIGEST
    }
    copied_files: dict[tuple[str, str], set[str]] = {}  # By directory and original directory.
    for path, original_path in copies:
        copy, original = Path(path), Path(original_path)
        while copy.name == original.name and str(original.parent) in directories:
            copy, original = copy.parent, original.parent
            copied_files.setdefault((str(copy), str(original)), set()).add(path)
    for (path, original_path), files in sorted(copied_files.items()):
        source = directories[original_path]
        has_same_name = _split_name(original_path) <= _split_name(path)
        if (
            path not in public_directories
            and not source.rules <= records.get_rules(path)
            and _was_created_since(path, source.labeled_ns)
            and (has_same_name or _is_mostly_copied(records, len(files), path, original_path))
        ):
            record = records.build_record(path, Path(path).stat(), DIRECTORY_DIGEST)
            records.put_directory(record, [source], is_uncertain=True)
            rules = records.get_rules(path)
            for other in [r for p, r in records.current.items() if is_inside(p, path)]:
                records.put_record(other._replace(rules=other.rules | rules))


def _is_mostly_copied(records: HostRecords, copy_count: int, path: str, original_path: str) -> bool:
    """Return whether the copies are most of both directories, and `path` has nothing public."""
    files = [r for r in records.state.records.values() if r.digest != DIRECTORY_DIGEST]
    new_files = [r for r in files if r.is_current and is_inside(r.path, path)]
    public_digests = {r.digest for r in files if not (r.rules or is_inside(r.path, path))}
    original_count = len({r.path for r in files if is_inside(r.path, original_path)})
    return (
        copy_count > 1
        and 2 * copy_count > max(original_count, len(new_files))
        and public_digests.isdisjoint(r.digest for r in new_files)
    )


def _find_namesakes(records: HostRecords, paths: Iterable[str]) -> Iterator[str]:
    """Yield the directories above `paths` that are newer than a labeled one of the same name."""
    originals = {
        Path(r.path).name: r
        for r in records.state.records.values()
        if r.digest == DIRECTORY_DIGEST and r.path in records.state.assigned
    }
    for directory in _collect_directories(paths):
        original = originals.get(Path(directory).name)
        if original and _was_created_since(directory, original.labeled_ns):
            yield directory


def _compute_digest(file: DiscoveredFile) -> str:
    """Return "" for a file that is blank or cannot be read: its content identifies nothing."""
    if file.stat.st_size <= limits.MAX_FILE_BYTES:
        with suppress(OSError), Path(file.path).open("rb") as stream:
            if file.stat.st_size > MAX_WORD_BYTES or stream.peek().strip():
                return hashlib.file_digest(stream, "sha256").hexdigest()
    return ""


def _was_created_since(path: str, time_ns: int) -> bool:
    with suppress(OSError):
        return not 0 < read_birth_time_ns(path, Path(path).stat()) < time_ns
    return False


def _collect_directories(paths: Iterable[str]) -> set[str]:
    """Return every directory above one of `paths`."""
    return {p for parent in set(map(get_parent, paths)) for p in iter_path_ancestors(parent)}


def _drop_nested_paths(paths: Iterable[str]) -> list[str]:
    unique = set(paths)
    return sorted(p for p in unique if unique.isdisjoint(iter_path_ancestors(get_parent(p))))


def _split_name(path: str) -> set[str]:
    """Return the words of a name, so that "hr copy" and "hr_old" contain "hr"."""
    name = Path(path).name
    return set(re.findall(r"[^\W_]+", name)) or {name}
