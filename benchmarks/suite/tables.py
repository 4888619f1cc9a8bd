"""Format timings as Markdown tables and findings."""

import re

# Linear work gives 10 to 11; the remainder is tolerance for noise.
_MAX_GROWTH = 15
# Below this fraction of a run, the difference between two sizes is noise.
_NOISE_FRACTION = 0.5
_MAX_PEER_RATIO = 1.1
_SIZES = ("small", "usual", "ten times")


def _format_duration(seconds):
    if seconds >= 0.1:
        return f"{seconds:.{2 if seconds < 10 else 1}f} s"
    return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"


def format_table(jobs, results, clock):
    """Format `results[job.name][row]`, which has one Timing per size."""
    lines = [
        f"| job, and its sizes | system | {' | '.join(_SIZES)} | peak MB, usual / ten times |",
        "|---|---|--:|--:|--:|--:|",
    ]
    for job in jobs:
        sizes = " / ".join(f"{size:,}" for size in job.sizes)
        title = f"{job.title}: {sizes} {job.unit}" if job.unit else job.title
        for row, timings in results.get(job.name, {}).items():
            cells = [_format_duration(getattr(timing, clock)) for timing in timings]
            cells = cells if len(cells) > 1 else ["", *cells, ""]
            peaks = " / ".join(f"{timing.peak_mb:,.0f}" for timing in timings[-2:])
            lines.append(f"| {title} | {row} | {' | '.join(cells)} | {peaks} |")
            title = ""
    return "\n".join(lines)


def iter_findings(jobs, results, clock):
    for job in jobs:
        rows = results.get(job.name, {})
        for row in (row for row in job.leadline_rows if row in rows):
            times_s = [getattr(timing, clock) for timing in rows[row]]
            peaks_mb = [timing.peak_mb for timing in rows[row]]
            for metric, values in (("time", times_s), ("memory", peaks_mb)):
                if len(values) > 1 and (growth := _compute_growth(*values)) > _MAX_GROWTH:
                    yield f"{job.title}, {row}: {metric} grows {growth:.0f}-fold for a tenfold job."
            for peer in (peer for peer in job.peers if peer in rows):
                ratios = [s / getattr(t, clock) for s, t in zip(times_s, rows[peer], strict=True)]
                if slowdowns := [
                    f"{ratio:.1f} times as long" + f" at {size:,} {job.unit}" * bool(job.unit)
                    for size, ratio in zip(job.sizes, ratios, strict=True)
                    if ratio > _MAX_PEER_RATIO
                ]:
                    yield f"{job.title}, {row}: trails {peer}, taking {', '.join(slowdowns)}."


def _compute_growth(small, medium, large):
    """Return the growth factor after subtracting `small`, which approximates the fixed cost."""
    return (large - small) / max(medium - small, _NOISE_FRACTION * medium)


def replace_section(page, name, text):
    """Replace the text between <!-- NAME --> and <!-- /NAME --> in `page`."""
    start_marker, end_marker = f"<!-- {name} -->", f"<!-- /{name} -->"
    pattern = re.compile(f"{start_marker}.*{end_marker}", re.DOTALL)
    updated, match_count = pattern.subn(lambda _: f"{start_marker}\n\n{text}\n\n{end_marker}", page)
    if not match_count:
        raise ValueError(f"The page lacks {start_marker} and {end_marker}.")
    return updated
