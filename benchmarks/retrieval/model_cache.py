"""Keep the search models' outputs on disk, so that a repeated run computes only new ones."""

import hashlib
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np


@contextmanager
def cache_model_outputs(directory):
    """Cache each encoder's output for each input in `directory`. With None, do nothing."""
    if directory is None:
        yield
        return
    from leadline.encoders.inference import OnnxEncoder, Reranker

    run_model = OnnxEncoder._run_model

    def run_cached(encoder, inputs):
        keys = [hashlib.sha256(repr((encoder.name, x)).encode()).digest()[:16] for x in inputs]
        query = "SELECT key, output FROM outputs WHERE key = ?"
        outputs = dict(row for key in keys for row in database.execute(query, (key,)))
        if missing := {k: x for k, x in zip(keys, inputs, strict=True) if k not in outputs}:
            computed = (row.tobytes() for row in run_model(encoder, list(missing.values())))
            rows = list(zip(missing, computed, strict=True))
            database.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?)", rows)
            database.commit()
            outputs.update(rows)
        matrix = np.array([np.frombuffer(outputs[key], np.float32) for key in keys])
        return matrix[:, 0] if isinstance(encoder, Reranker) else matrix

    with closing(sqlite3.connect(Path(directory, "model_outputs.sqlite"), 60)) as database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS outputs (key PRIMARY KEY, output)")
        with patch.object(OnnxEncoder, "_run_model", run_cached):
            yield
