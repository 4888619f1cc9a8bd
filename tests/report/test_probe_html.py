import os
import re
import shutil

import pytest

from leadline.cli.output import save_plot
from leadline.probe.measurement import Probe
from leadline.report.probe_html import render_report, write_report
from tests.fakes import FakeModel
from tests.probe.fake_responders import create_needle_model, read_code

MARKUP = '</dd></aside><script>document.title="ran"</script><img src="x.png"> {{ 7 * 7 }} \ud800'
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-sync",
]


@pytest.fixture
def runs(tmp_path):
    def build_reply(prompt):
        code, depth = read_code(prompt)
        return MARKUP if len(prompt.prefix) > 3000 and depth < 0.7 else code

    options = {"tasks": ["needle"], "lengths": [400, 800], "depths": [0, 0.5, 1]}
    return [
        Probe(model, **options, out=tmp_path / name).run().run
        for name, model in (("before", create_needle_model()), ("after", FakeModel(build_reply)))
    ]


def test_report_is_offline_and_escapes_replies(runs):
    page = render_report(runs)
    assert not re.search(r"<script|<img|<link|https?:|url\(", page)
    assert "&lt;script&gt;" in page
    assert "{{ 7 * 7 }}" in page
    failed = sum(trial.outcome != "right" for trial in runs[1].trial_log)
    assert page.count('class="reply"') == failed > 0
    assert set(re.findall('href="#(misses.*?)"', page)) == set(re.findall('id="(.*?)"', page))


def test_empty_run_is_labeled_partial(tmp_path):
    run = Probe(create_needle_model(), max_time_s=0, out=tmp_path).run().run
    assert "Partial run" in render_report([run])


def test_cell_click_opens_missed_trials_in_browser(runs, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs Chromium on the PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    url = write_report(runs, tmp_path / "report.html").as_uri()
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        before, after = (card.bounding_box() for card in page.locator(".card").all())
        assert before["y"] == after["y"]
        assert page.locator("svg").count() == 4

        assert not page.locator("aside:visible").count()
        page.locator(".cell a").first.click()
        assert page.locator("aside:visible .reply").first.inner_text().startswith(MARKUP[:-2])
        page.locator("aside:visible .close").click()
        assert not page.locator("aside:visible").count()

        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert (page.title() != "ran", requests) == (True, [url])
        browser.close()


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX file modes")
def test_reports_and_plots_are_owner_only(runs, tmp_path):
    report = tmp_path / "report.html"
    report.touch(0o644)
    paths = [write_report(runs, report), save_plot(tmp_path / "plot.html", "<p>Perplexity</p>")]
    paths += (tmp_path / "before").glob("*.json*")
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o600] * 4
