"""Format the result of `check`."""

from collections import Counter
from collections.abc import Iterator

from leadline.costs.units import format_usd
from leadline.probe.checks import CheckReport
from leadline.report.escaping import to_single_line
from leadline.report.flags import replace_parameters
from leadline.report.terminal import wrap_lines

_STATUS_LABELS = {"pass": "pass", "fail": "FAIL", "unknown": "unknown"}
_MIN_DETAIL_COLUMNS = 40


def format_check_report(report: CheckReport, width_columns: int) -> Iterator[str]:
    endpoint_clause = f" at {report.endpoint}" if report.endpoint else ""
    yield to_single_line(
        f"{report.model}{endpoint_clause}, window of {report.window_tokens:,} tokens"
    )
    yield ""
    name_columns = max(len(check.name) for check in report.checks)
    for check in report.checks:
        label = f"{_STATUS_LABELS[check.status]:7}  {check.name:{name_columns}}  "
        detail = to_single_line(replace_parameters(check.detail))
        width = max(width_columns, len(label) + _MIN_DETAIL_COLUMNS)
        yield from wrap_lines(detail, width, label, break_long_words=False)
    yield ""
    status_counts = Counter(check.status for check in report.checks)
    usage = report.usage
    spent = f" Used {usage.prompt_tokens:,} prompt tokens" if usage.prompt_tokens else ""
    cost = f", {format_usd(usage.cost_usd)}" if usage.cost_usd else ""
    yield (
        f"{status_counts['pass']} passed, {status_counts['fail']} failed, "
        f"{status_counts['unknown']} unknown." + (spent and f"{spent}{cost}.")
    )
    if not report.is_complete:
        yield "Incomplete: a long prompt got neither a reply nor a refusal."
