import subprocess
import sys

import pytest

from leadline.report.terminal import format_table, get_display_width, truncate_to_width, wrap_lines


@pytest.mark.parametrize(("text", "width"), [("abc", 3), ("合同", 4), ("e\u0301", 1), ("“é”", 3)])
def test_get_display_width_counts_columns(text, width):
    assert get_display_width(text) == width


def test_format_table_aligns_chinese():
    rows = [["task", "pairs"], ["合同条款", "7"], ["lease", "12"]]
    assert format_table(rows, "<>") == ["task      pairs", "合同条款      7", "lease        12"]


def test_format_table_applies_gap_and_min_widths():
    assert format_table([["1", "a"], ["22", ""]], "><", gap=1, min_widths=[4]) == ["   1 a", "  22"]


def test_wrap_lines_fits_chinese_in_width():
    text = "供应商应在七十二小时内报告安全事件。" * 4
    lines = wrap_lines(text, 30, "    ")
    assert "".join(line.removeprefix("    ") for line in lines) == text
    assert 26 <= max(map(get_display_width, lines)) <= 30


def test_truncate_to_width_keeps_whole_characters():
    assert truncate_to_width("合同条款", 5) == "合同"


def test_latin_text_does_not_import_wcwidth():
    script = (
        "import sys; from leadline.report.terminal import wrap_lines;"
        "wrap_lines('“Déjà vu” · 3', 9); sys.exit('wcwidth' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
