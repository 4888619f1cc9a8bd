import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from leadline.core.errors import InputError, RequestTimeoutError
from leadline.core.serialization import from_builtins, read_record, to_builtins, write_record


@dataclass(frozen=True)
class Note:
    words: tuple[str, ...]
    weight: float | None = None


def test_record_round_trip(tmp_path):
    write_record(tmp_path / "note", Note(("größe", "\udcff"), 2), 1)
    assert read_record(tmp_path / "note", Note, 1, hint="") == Note(("größe", "\udcff"), 2)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ('{"version": 2, "words": []}', "other_version"),
        ('{"version": 1, "words": [3]}', "damaged_file"),
        ('{"version": 1}', "damaged_file"),
        ('{"version": 1, "wor', "damaged_file"),
        ("[]", "damaged_file"),
        pytest.param("[" * 100_000, "damaged_file", id="nested"),
    ],
)
def test_unreadable_record_error_includes_hint(tmp_path, text, kind):
    (tmp_path / "note").write_text(text)
    with pytest.raises(InputError, match="Write it again") as raised:
        read_record(tmp_path / "note", Note, 1, hint="Write it again.")
    assert raised.value.kind == kind


def test_record_preserves_key_order_infinity_and_nan(tmp_path):
    path = tmp_path / "note"
    write_record(path, Note((), math.inf), 1)
    assert path.read_text() == '{\n "version": 1,\n "words": [],\n "weight": Infinity\n}\n'
    assert read_record(path, Note, 1, hint="").weight == math.inf
    write_record(path, Note((), math.nan), 1)
    assert math.isnan(read_record(path, Note, 1, hint="").weight)


def test_from_builtins_ignores_unknown_keys_and_applies_defaults():
    assert from_builtins(Note, {"words": ["a"], "color": "red"}) == Note(("a",), None)


def test_to_builtins_converts_paths_errors_and_numpy_floats():
    values = [Path("a/b"), RequestTimeoutError("Late."), Note(("a",), np.float64(0.5))]
    assert json.loads(json.dumps(to_builtins(values))) == [
        "a/b",
        {"kind": "timeout", "message": "Late."},
        {"words": ["a"], "weight": 0.5},
    ]
