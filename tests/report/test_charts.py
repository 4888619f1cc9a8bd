import pytest

from leadline.report import charts
from leadline.report.charts import Axis, Chart, build_length_axis, build_value_axis


@pytest.mark.parametrize("base", [None, 2, 10])
@pytest.mark.parametrize("values", [[0], [1], [0, 1], [0.3, 4.2], [1e-7, 0.9], [96, 3e9], [1, 1]])
def test_chart_points_are_ordered_inside_plot_area(base, values):
    lengths = [32 << index for index in range(len(values))]
    chart = Chart("", "", build_length_axis(lengths), build_value_axis(values, str, base), [])
    heights = [chart.compute_y(value) for value in values]
    assert charts.BOTTOM >= heights[0] >= heights[-1] >= charts.TOP
    assert all(charts.LEFT < chart.compute_x(tokens) < charts.RIGHT for tokens in lengths)
    assert 2 <= len(chart.y_axis.ticks) <= 8


def test_log_axis_spaces_doublings_evenly_and_clamps_small_values():
    axis = Axis(256, 4096, [], str, is_log=True)
    assert [axis.normalize(tokens) for tokens in (0, 256, 512, 1024, 4096)] == [0, 0, 0.25, 0.5, 1]


def test_format_length_abbreviates_exact_multiples():
    labels = [charts.format_length(tokens) for tokens in (0, 1500, 4096, 2**21)]
    assert labels == ["0", "1,500", "4K", "2M"]
