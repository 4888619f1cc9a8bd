import pytest

from leadline.core.errors import InputError, require_extra


def test_missing_extra_error_names_install_command():
    with (
        pytest.raises(InputError, match=r"leadline\[local\]\. Run: .*pip install .*'torch[^ ]+'"),
        require_extra("local"),
    ):
        __import__("no_such_module")
