import leadline
from benchmarks.suite import tables
from benchmarks.suite.jobs import JOBS, Job
from benchmarks.suite.timing import Timing
from leadline.cli.root import COMMANDS
from tests.docs.pages import ROOT


def test_suite_times_every_command_and_function():
    rows = {
        row.strip("`").split()[0] for job in JOBS if not job.is_call for row in job.leadline_rows
    }
    assert set(COMMANDS) <= rows
    rows = {row.strip("`") for job in JOBS if job.is_call for row in job.leadline_rows}
    assert {name for name in leadline.__all__ if name.islower()} <= rows


def test_findings_report_quadratic_time_and_faster_peer():
    job = Job("sort", "Sort", (1, 10, 100), "rows", {"linear": "", "square": ""}, {"peer": ""})
    times_s = {"linear": (1.1, 2, 11), "square": (1, 1.2, 21), "peer": (1.1, 2, 11)}
    results = {"sort": {row: [Timing(s, s, 50) for s in times_s[row]] for row in times_s}}
    assert list(tables.iter_findings([job], results, "wall_s")) == [
        "Sort, square: time grows 33-fold for a tenfold job.",
        "Sort, square: trails peer, taking 1.9 times as long at 100 rows.",
    ]


def test_replace_section_changes_only_named_table():
    page = (ROOT / "docs" / "speed.md").read_text(encoding="utf-8")
    for name in ("commands", "calls", "findings"):
        updated = tables.replace_section(page, name, "first")
        assert (
            tables.replace_section(updated, name, "second")
            == tables.replace_section(page, name, "second")
            != updated
        )
        assert "## Method" in updated
