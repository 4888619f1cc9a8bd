"""`forget_prefixes` with an unwritable data directory."""

import errno
from pathlib import Path

import pytest

from leadline.core.errors import InputError
from leadline.engine.disk_folder import forget_prefixes, get_prefix_directory


def raise_disk_full(*arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_data_directory_below_regular_file_has_no_prefixes(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LEADLINE_HOME", str(tmp_path / "file" / "home"))
    assert forget_prefixes() == 0


def test_prefixes_are_deleted_when_lock_file_cannot_be_created(monkeypatch):
    for name in ("a.safetensors", ".b.safetensors.tmp"):
        (get_prefix_directory() / name).touch()
    monkeypatch.setattr("leadline.engine.disk_folder.acquire_file_lock", raise_disk_full)
    assert forget_prefixes() == 1
    assert not list(get_prefix_directory().iterdir())


@pytest.mark.parametrize("protected_name", ["b.safetensors", ".b.safetensors.tmp"])
def test_undeletable_file_raises_after_other_files_are_deleted(monkeypatch, protected_name):
    for name in ("a.safetensors", protected_name, "c.safetensors"):
        (get_prefix_directory() / name).touch()
    unlink = Path.unlink

    def unlink_unprotected(path, **options):
        if path.name == protected_name:
            raise OSError(errno.EROFS, "Read-only file system")
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", unlink_unprotected)
    with pytest.raises(InputError, match=r"Cannot delete.*Read-only file system"):
        forget_prefixes()
    assert {file.name for file in get_prefix_directory().iterdir()} - {"lock"} == {protected_name}
