import errno
import os
import stat

import pytest

from leadline.core.errors import InputError
from leadline.core.paths import (
    acquire_file_lock,
    compute_file_signature,
    create_private_file,
    get_data_directory,
    open_atomic_path,
    write_text_atomically,
)


@pytest.mark.parametrize("exception", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_failed_atomic_write_keeps_old_file_and_removes_temporary(tmp_path, exception):
    path = tmp_path / "record.json"
    write_text_atomically(path, "old")
    with pytest.raises(type(exception)) as raised, open_atomic_path(path) as temporary_path:
        temporary_path.write_text("ne")
        raise exception
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("record.json", "old")
    ]
    assert exception is raised.value or raised.value.filename == str(path)


def test_sole_writer_reuses_stale_temporary_file(tmp_path):
    (tmp_path / ".graph.tmp").write_text("half of a large file")
    with open_atomic_path(tmp_path / "graph", is_sole_writer=True) as temporary_path:
        temporary_path.write_text("complete")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["complete"]


@pytest.mark.parametrize(("private", "mode"), [(True, 0o600), (False, 0o644)])
def test_atomic_write_sets_file_mode(tmp_path, private, mode):
    previous_umask = os.umask(0o022)
    try:
        write_text_atomically(tmp_path / "file", "text", private=private)
    finally:
        os.umask(previous_umask)
    assert (tmp_path / "file").stat().st_mode & 0o777 == mode


def test_file_lock_is_exclusive(tmp_path):
    path, busy_error = tmp_path / ".lock", InputError("In use.")
    with (
        acquire_file_lock(path),
        pytest.raises(InputError, match="In use"),
        acquire_file_lock(path, busy_error=busy_error),
    ):
        pass
    with acquire_file_lock(path, busy_error=busy_error):
        pass


def test_data_files_have_private_mode():
    file = create_private_file(get_data_directory("index") / "data")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file.parent, file)] == [0o700, 0o600]


def test_data_directory_error_names_environment_variable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LEADLINE_HOME", str(tmp_path / "file"))
    with pytest.raises(InputError, match="LEADLINE_HOME"):
        get_data_directory("index")


def test_file_signature_changes_on_write(tmp_path):
    path = tmp_path / "file"
    assert compute_file_signature(path) is None
    path.write_text("old")
    signature = compute_file_signature(path)
    assert signature == compute_file_signature(path)
    path.write_text("longer")
    assert signature != compute_file_signature(path)
