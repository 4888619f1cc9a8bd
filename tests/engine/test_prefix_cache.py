import resource
import signal
import stat
import subprocess
import sys

import numpy as np
import pytest
import torch

from leadline.core.errors import InputError
from leadline.engine import prefix_cache
from leadline.engine.disk_folder import (
    acquire_write_lock,
    forget_prefixes,
    get_disk_limit_bytes,
    get_prefix_directory,
)
from leadline.engine.prefix_cache import DiskPrefixCache, KVBlock
from tests.engine.tiny import (
    assert_equals_generate,
    build_engine,
    record_passes,
    run_engine,
    sample_tokens,
)

DOCUMENT = sample_tokens(1200, seed=1)
TOKEN_BYTES = 3 * 2 * 2 * 16 * 4
KILLED_WRITER = """import os, signal
from leadline.engine.disk_folder import get_prefix_directory, acquire_write_lock
with acquire_write_lock(get_prefix_directory()):
    (get_prefix_directory() / "unfinished").write_bytes(b"half a file")
    os.kill(os.getpid(), signal.SIGKILL)"""


@pytest.fixture(autouse=True)
def instant_disk(monkeypatch):
    # Save every prefix, even if the tiny model's prefill is faster than the disk.
    monkeypatch.setattr("leadline.engine.prefix_cache._READ_BYTES_PER_S", float("inf"))


def list_prefix_files():
    return sorted(get_prefix_directory().glob("*.safetensors"))


def build_disk_engine(model, setup="tiny", limit_bytes=10**9, device="cpu"):
    return build_engine(
        model, device, disk=DiskPrefixCache(get_prefix_directory(), setup, limit_bytes)
    )


def count_cached_tokens(engine, prompt):
    return run_engine(engine, [prompt], 1)[0].cached_tokens


def test_memory_hit_prefills_only_suffix_without_copy(llama):
    engine = build_engine(llama)
    run_engine(engine, [[*DOCUMENT, 1, 2, 3]], 4)
    pass_sizes = record_passes(engine)
    [output] = assert_equals_generate(engine, llama, [[*DOCUMENT, 4, 5, 6]], 4)
    assert (output.cached_tokens, pass_sizes[0]) == (1200, 3)
    assert engine._prefiller.memory_cache.allocated_bytes < 1250 * TOKEN_BYTES


@pytest.mark.parametrize("turn_tokens", [20, 300])
def test_chat_reuses_previous_turns_and_outputs(llama, turn_tokens, device):
    engine, chat = build_engine(llama, device), []
    for turn in range(7):
        expected_tokens = max(0, len(chat) - 1)
        chat += sample_tokens(turn_tokens, seed=turn)
        [output] = assert_equals_generate(engine, llama, [chat], 5)
        assert output.cached_tokens == expected_tokens
        chat += output.token_ids
    [entry] = engine._prefiller.memory_cache._entries
    assert len(entry.chain) <= 4


def test_memory_cache_evicts_least_recently_used(llama):
    engine = build_engine(llama, cache_bytes=700 * TOKEN_BYTES)
    first, second, third = ([n + 1, *sample_tokens(299, seed=n)] for n in range(3))
    cached_counts = [
        count_cached_tokens(engine, x) for x in (first, second, first, third, first, second)
    ]
    assert cached_counts == [0, 0, 299, 0, 299, 0]
    assert engine._prefiller.memory_cache.allocated_bytes <= 700 * TOKEN_BYTES


def test_disk_hit_skips_prefill_with_same_output(llama, device):
    run_engine(build_disk_engine(llama, device=device), [[*DOCUMENT, 1, 2, 3]], 2)
    [file] = list_prefix_files()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    for prompts, expected in (
        ([[*DOCUMENT, 4, 5]], 1200),
        ([[*DOCUMENT, 4], [*DOCUMENT, 5]], 1200),
        ([DOCUMENT[:700] + sample_tokens(400, seed=2)], 700),
    ):
        results = assert_equals_generate(build_disk_engine(llama, device=device), llama, prompts, 9)
        assert {result.cached_tokens for result in results} == {expected}
    assert list_prefix_files() == [file]


def test_other_setup_or_format_version_misses(llama, monkeypatch):
    count_cached_tokens(build_disk_engine(llama), DOCUMENT)
    assert count_cached_tokens(build_disk_engine(llama, setup="other"), DOCUMENT) == 0
    monkeypatch.setattr(prefix_cache, "FORMAT_VERSION", "0")
    assert count_cached_tokens(build_disk_engine(llama), DOCUMENT) == 0


def test_fast_prefill_is_not_saved(llama, monkeypatch):
    monkeypatch.setattr("leadline.engine.prefix_cache._READ_BYTES_PER_S", 1e9)
    count_cached_tokens(build_disk_engine(llama), DOCUMENT[:1000])
    disk = DiskPrefixCache(get_prefix_directory(), "tiny", 10**9)
    chain = [KVBlock(0, torch.zeros(3, 2, 2, 1200, 16))]
    disk.save_if_worthwhile(
        np.array(DOCUMENT, dtype=np.int32), chain, prefill_tokens=1200, prefill_s=1e-6
    )
    disk.wait_for_writer()
    assert list_prefix_files() == []


def test_longer_prefix_replaces_shorter_file(llama):
    longer = DOCUMENT + sample_tokens(1100, seed=2)
    count_cached_tokens(build_disk_engine(llama), DOCUMENT)
    assert count_cached_tokens(build_disk_engine(llama), longer) == 1199
    assert len(list_prefix_files()) == 1
    assert (
        assert_equals_generate(build_disk_engine(llama), llama, [longer], 4)[0].cached_tokens
        == 2299
    )


def test_disk_cache_evicts_least_recently_used(llama):
    limit_bytes = 2500 * TOKEN_BYTES
    first, second, third = (sample_tokens(1100, seed) for seed in range(3))
    cached_counts = [
        count_cached_tokens(build_disk_engine(llama, limit_bytes=limit_bytes), prompt)
        for prompt in (first, second, first, third, first, second)
    ]
    assert cached_counts == [0, 0, 1099, 0, 1099, 0]
    assert sum(file.stat().st_size for file in list_prefix_files()) <= limit_bytes


@pytest.mark.parametrize("end_offset", [0, 100, -1000])
def test_truncated_file_is_replaced(llama, end_offset):
    count_cached_tokens(build_disk_engine(llama), DOCUMENT)
    [file] = list_prefix_files()
    file.write_bytes(file.read_bytes()[:end_offset])
    assert (
        assert_equals_generate(build_disk_engine(llama), llama, [DOCUMENT], 4)[0].cached_tokens == 0
    )
    assert count_cached_tokens(build_disk_engine(llama), DOCUMENT) == 1199


@pytest.mark.parametrize("offset_fraction", [0.002, 0.5, 0.9])
@pytest.mark.parametrize("garbage", [b"\x01", bytes(4096)], ids=["byte", "page"])
def test_corrupt_file_is_replaced(llama, offset_fraction, garbage):
    count_cached_tokens(build_disk_engine(llama), DOCUMENT)
    [file] = list_prefix_files()
    with file.open("r+b") as stream:
        stream.seek(int(offset_fraction * (file.stat().st_size - len(garbage))))
        stream.write(garbage)
    [output] = assert_equals_generate(build_disk_engine(llama), llama, [DOCUMENT], 4)
    assert output.cached_tokens < 1199
    assert count_cached_tokens(build_disk_engine(llama), DOCUMENT) == 1199


def test_full_disk_does_not_fail_generation_or_leave_file(llama):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    try:
        assert_equals_generate(build_disk_engine(llama), llama, [DOCUMENT], 2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file.name for file in get_prefix_directory().iterdir()} <= {"lock"}


def test_generation_does_not_wait_for_write_lock(llama):
    with acquire_write_lock(get_prefix_directory()):
        assert_equals_generate(build_disk_engine(llama), llama, [DOCUMENT], 2)
    assert list_prefix_files() == []


def test_loaded_prefix_survives_file_deletion(llama):
    count_cached_tokens(build_disk_engine(llama), DOCUMENT)
    engine = build_disk_engine(llama)
    assert count_cached_tokens(engine, DOCUMENT) == 1199
    forget_prefixes()
    [output] = assert_equals_generate(engine, llama, [[*DOCUMENT, 5]], 4)
    assert output.cached_tokens == 1200


def test_killed_writer_lock_and_partial_file_are_cleared(llama):
    for clean_up, files in (
        (lambda: count_cached_tokens(build_disk_engine(llama), DOCUMENT), 1),
        (forget_prefixes, 0),
    ):
        assert subprocess.run([sys.executable, "-c", KILLED_WRITER]).returncode == -signal.SIGKILL
        assert (get_prefix_directory() / "unfinished").exists()
        clean_up()
        assert not (get_prefix_directory() / "unfinished").exists()
        assert len(list_prefix_files()) == files


def test_forget_prefixes_does_not_import_torch(llama):
    count_cached_tokens(build_disk_engine(llama), DOCUMENT)
    script = (
        "import sys; from leadline.engine.disk_folder import forget_prefixes;"
        "print(forget_prefixes(), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 False\n"
    assert list_prefix_files() == []


@pytest.mark.parametrize("setting", ["lots", "-1", "nan", "inf"])
def test_invalid_size_limit_raises(monkeypatch, setting):
    monkeypatch.setenv("LEADLINE_PREFIX_CACHE_GB", setting)
    with pytest.raises(InputError, match="LEADLINE_PREFIX_CACHE_GB"):
        get_disk_limit_bytes()
