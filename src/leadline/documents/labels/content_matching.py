"""Find the labeled files whose content another file repeats, by digest or hashed shingles."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from leadline.documents.labels.policy import Rules
from leadline.documents.labels.tables import FileRecord

# Documents from one template overlap too, so a copy must repeat most of the text.
_MIN_COPY_OVERLAP = 0.8
# A file that has the name of a labeled one that vanished needs less evidence.
_MIN_MOVE_OVERLAP = 0.3
_MAX_COMPARISONS = 32
# One edited word changes about 12 hashes, which can be most of those of a shorter text.
_MIN_MATCHABLE_HASHES = 32
_SECOND_NS = 1_000_000_000

MAX_WORD_BYTES = 24
_WORD = re.compile(r"\W*[^\W\d]+\W*")
_SHINGLE_BYTES = 32
_SAMPLING_INTERVAL = 8
# A text of a few lines has too few long shingles, and one edit would change all of them.
_SHORT_SHINGLE_BYTES = 8
_MAX_SHORT_TEXT_BYTES = 256
_MAX_SHORT_CANDIDATE_BYTES = 4096
_FINGERPRINT_SIZE = 128
_MIN_SHARED_HASHES = 4
_MULTIPLIER = 0x9E3779B1


class Shingles:
    """The sampled hashes of a text's overlapping substrings, ignoring case and white space.

    `fingerprint` is the lowest of them: a uniform sample that is small enough to store.
    """

    def __init__(self, text: str) -> None:
        data = "".join(text.casefold().split()).encode(errors="replace")
        if len(data) <= MAX_WORD_BYTES and _WORD.fullmatch(text):
            data = b""  # A single word also occurs in unrelated texts.
        long_hashes = _hash_shingles(data, _SHINGLE_BYTES, _SAMPLING_INTERVAL)
        short_hashes = (
            _hash_shingles(data, _SHORT_SHINGLE_BYTES, 1)
            if len(data) <= _MAX_SHORT_CANDIDATE_BYTES
            else []
        )
        self._sorted_hashes = short_hashes if len(data) <= _MAX_SHORT_TEXT_BYTES else long_hashes
        self.hashes = {*long_hashes, *short_hashes}
        self.fingerprint = self._sorted_hashes[:_FINGERPRINT_SIZE]

    def compute_overlap(self, fingerprint: list[int], ignored_hashes: set[int]) -> float:
        """Return the fraction of the shorter of two texts that is also in the other."""
        expected = set(fingerprint) - ignored_hashes
        shared_count = len(expected & self.hashes)
        if shared_count < _MIN_SHARED_HASHES:
            return 0.0
        limit = max(fingerprint)
        sample = {h for h in self._sorted_hashes[: 4 * _FINGERPRINT_SIZE] if h <= limit}
        # A small addition to a text that is otherwise ignored is no excerpt.
        sample_size = max(len(sample - ignored_hashes), len(sample) / 2, _MIN_SHARED_HASHES)
        return max(shared_count / len(expected), len(sample & expected) / sample_size)


def pack_fingerprint(hashes: list[int]) -> bytes:
    return array("I", hashes).tobytes()


def unpack_fingerprint(data: bytes) -> list[int]:
    return array("I", data).tolist()


def _hash_shingles(data: bytes, shingle_bytes: int, interval: int) -> list[int]:
    """Return the sorted distinct hashes that `interval` divides. Stored labels depend on them."""
    import numpy as np

    if len(data) < shingle_bytes:
        return []
    hashes = np.frombuffer(data, np.uint8).astype(np.uint32)
    width = 1
    while width < shingle_bytes:  # Each pass joins two adjacent hashes, doubling the width.
        hashes = hashes[:-width] * np.uint32(_MULTIPLIER) + hashes[width:]
        hashes ^= hashes >> 15
        hashes *= np.uint32(_MULTIPLIER)
        hashes ^= hashes >> 13
        width *= 2
    sampled: list[int] = np.unique(hashes[hashes % interval == 0]).tolist()
    return sampled


class ContentMatch(NamedTuple):
    record: FileRecord
    is_certain: bool


class ContentIndex:
    """Records by digest and by shingle. Those in `vanished` match any new file of their name."""

    def __init__(self, records: Iterable[FileRecord], vanished: Iterable[FileRecord]) -> None:
        self._vanished_by_name: dict[str, list[FileRecord]] = {}
        for record in vanished:
            self._vanished_by_name.setdefault(Path(record.path).name, []).append(record)
        self._records_by_digest: dict[str, list[FileRecord]] = {}
        for record in records:
            self._records_by_digest.setdefault(record.digest, []).append(record)

    def add_record(self, record: FileRecord) -> None:
        self._records_by_digest.setdefault(record.digest, []).append(record)
        if "_records_by_hash" in self.__dict__:
            _index_fingerprint(self._records_by_hash, record)

    def find_matches(
        self,
        file: FileRecord,
        ctime_ns: int,
        shingles: Shingles,
        previous: FileRecord | None,
        is_candidate: Callable[[FileRecord], bool],
    ) -> Iterator[ContentMatch]:
        """Yield the records that have the content of `file`, and a rule that it lacks.

        Content that the readers of `file` could already read is ignored: that of `previous`, its
        earlier version, and that of every file whose rules are among its own.
        """
        copies = self._records_by_digest.get(file.digest, []) if file.digest else []
        if any(record.rules <= file.rules for record in copies):
            return

        def is_original(record: FileRecord) -> bool:
            # A file that is older than its labeled duplicate was copied into the labeled path.
            since_ns = max(record.labeled_ns, record.birth_ns) if copies else record.labeled_ns
            since_ns = since_ns or record.birth_ns or record.mtime_ns
            return is_candidate(record) and not _predates(file, ctime_ns, record, since_ns)

        if originals := list(filter(is_original, copies)):
            # An older file may be the public original, with changed metadata.
            yield from (ContentMatch(r, is_certain=file.birth_ns >= r.birth_ns) for r in originals)
            return
        namesakes = self._vanished_by_name.get(Path(file.path).name, [])
        similar = self._find_similar(file, shingles, previous, is_candidate)
        for record in [*([] if previous or not file.digest else namesakes), *similar]:
            if not record.rules <= file.rules and is_original(record):
                yield ContentMatch(record, is_certain=False)

    def _find_similar(
        self,
        file: FileRecord,
        shingles: Shingles,
        previous: FileRecord | None,
        is_candidate: Callable[[FileRecord], bool],
    ) -> Iterator[FileRecord]:
        ignored_hashes = set(unpack_fingerprint(previous.fingerprint)) if previous else set()
        hit_counts: Counter[FileRecord] = Counter()
        for value in (self._records_by_hash.keys() & shingles.hashes) - ignored_hashes:
            records = self._records_by_hash[value]
            if any(rules <= file.rules for rules in records):
                ignored_hashes.add(value)
            else:
                hit_counts.update(filter(is_candidate, records.values()))
        for record, _ in hit_counts.most_common(_MAX_COMPARISONS):
            is_move = not record.is_current and Path(record.path).stem == Path(file.path).stem
            overlap = shingles.compute_overlap(
                unpack_fingerprint(record.fingerprint), ignored_hashes
            )
            if overlap >= (_MIN_MOVE_OVERLAP if is_move else _MIN_COPY_OVERLAP):
                yield record

    def extend_fingerprint(self, shingles: Shingles, rules: Rules) -> list[int]:
        """Add the hashes that a file shares with more restricted ones, which its edits may keep."""
        shared_hashes = self._records_by_hash.keys() & shingles.hashes
        return sorted(
            {*shingles.fingerprint}
            | {h for h in shared_hashes if not all(r <= rules for r in self._records_by_hash[h])}
        )

    @cached_property
    def _records_by_hash(self) -> dict[int, dict[Rules, FileRecord]]:
        records_by_hash: dict[int, dict[Rules, FileRecord]] = {}
        for records in self._records_by_digest.values():
            for record in records:
                _index_fingerprint(records_by_hash, record)
        return records_by_hash


def is_too_short_to_match(record: FileRecord) -> bool:
    """Return whether a small edit could make the text of `record` unrecognizable."""
    return len(unpack_fingerprint(record.fingerprint)) < _MIN_MATCHABLE_HASHES


def _index_fingerprint(index: dict[int, dict[Rules, FileRecord]], record: FileRecord) -> None:
    """Keep one record for each hash and rule set, so that templates cost no quadratic time."""
    for value in unpack_fingerprint(record.fingerprint):
        index.setdefault(value, {}).setdefault(record.rules, record)


def _predates(file: FileRecord, ctime_ns: int, record: FileRecord, labeled_ns: int) -> bool:
    """Return whether `file` had its content before `record` was labeled, and so was public."""
    # A rename updates the change time. So does `cp -p`, which also copies the modification time.
    # tar and zip round that time to one or two seconds.
    tolerance_ns = 0 if file.mtime_ns % _SECOND_NS else 2 * _SECOND_NS
    may_be_renamed = file.birth_ns > 0 and abs(file.mtime_ns - record.mtime_ns) > tolerance_ns
    return ctime_ns < labeled_ns or (
        may_be_renamed and max(file.birth_ns, file.mtime_ns) < labeled_ns
    )
