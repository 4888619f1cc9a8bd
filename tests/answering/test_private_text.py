import io
import sys

import pytest

import leadline
from tests.conftest import SMALL_MODEL
from tests.retrieval.texts import generate_filler


@pytest.mark.parametrize("is_piped", [False, True])
def test_piped_text_is_not_stored_in_prefix_cache(tmp_path, home, monkeypatch, is_piped):
    text = generate_filler(85)
    (tmp_path / "a.txt").write_text(text)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    corpus = leadline.Corpus.open("-" if is_piped else tmp_path)
    leadline.ask("Who?", corpus, f"local:{SMALL_MODEL}", strategy="whole", max_output_tokens=1)
    assert bool(list(home.rglob("*.safetensors"))) != is_piped
