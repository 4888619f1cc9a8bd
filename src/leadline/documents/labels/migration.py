"""Convert the labels of index formats 1 and 2, and of PostgreSQL schema 1."""

import os
import time
from pathlib import Path

from leadline.documents.labels.content_matching import Shingles, pack_fingerprint
from leadline.documents.labels.policy import NO_RULES
from leadline.documents.labels.tables import (
    DIRECTORY_DIGEST,
    FileRecord,
    SqlConnection,
    read_rules,
    read_state,
    write_changes,
)
from leadline.documents.paths import iter_path_ancestors

_TEXT_QUERY = (
    "SELECT blocks.text FROM contents JOIN blocks ON id >= first_block "
    "AND id < first_block + contents.blocks WHERE digest = ? ORDER BY id"
)


def import_index_labels(
    source: SqlConnection, target: SqlConnection, host: str, labeled_ns: int
) -> None:
    """Add the rules in `source` to `target`, and turn its `marks` into records.

    A mark is "folder INODE", "file INODE SIZE MTIME" or the digest of a stored text. It identifies
    a file that moved before the upgrade. `labeled_ns` is 0 if the time of labeling is unknown.
    """
    imported, old = read_rules(source), read_state(target)
    new = old.copy()
    new.assigned |= imported.assigned
    for path, rules in imported.inherited.items():
        new.add_inherited_rules(path, rules)
    marks = source.execute("SELECT * FROM marks").fetchall()
    mtimes_ns = {path: int(mark.split()[3]) for mark, path in marks if mark.startswith("file ")}
    for mark, encoded_path in marks:
        path = os.fsdecode(encoded_path)
        rules = NO_RULES.union(*map(imported.get_rules, iter_path_ancestors(path)))
        record = FileRecord(host, path, "", mark, rules=rules, labeled_ns=labeled_ns)
        if not rules:
            continue
        match mark.split():
            case ["folder", inode]:
                record = record._replace(identity=inode, digest=DIRECTORY_DIGEST)
            case ["file", inode, *_]:
                record = record._replace(identity=inode)
            case _:
                blocks = [block for (block,) in source.execute(_TEXT_QUERY, (mark,))]
                text = "".join(b.decode() if isinstance(b, bytes) else b for b in blocks)
                record = record._replace(
                    fingerprint=pack_fingerprint(Shingles(text).fingerprint),
                    labeled_ns=_estimate_labeled_ns(
                        path, labeled_ns, mtimes_ns.get(encoded_path, 1)
                    ),
                )
        record = record._replace(mtime_ns=labeled_ns or time.time_ns(), is_current=False)
        new.records.setdefault(record.key, record)
    if new != old:
        write_changes(target, old, new, is_assignment=True)


def _estimate_labeled_ns(path: str, labeled_ns: int, mtime_ns: int) -> int:
    """Return the time from which a similar file counts as a copy of `path`."""
    try:
        ctime_ns = Path(path).stat().st_ctime_ns
    except OSError:
        return mtime_ns  # It may have moved at any time since its last write.
    return labeled_ns or ctime_ns
