"""An interrupted or concurrent probe neither loses nor repeats trials."""

import errno
import socket

import pytest

from leadline.core.errors import InputError
from leadline.probe import measurement
from leadline.probe.measurement import Probe
from leadline.probe.results import load_run
from leadline.profiles.store import find_profile
from tests.lab.full_disk import limit_file_size
from tests.models.dialects import StreamResponse
from tests.models.mock_server import server  # noqa: F401
from tests.probe.fake_responders import create_needle_model

SMALL_RUN = {"tasks": ["needle"], "lengths": [400], "depths": [0, 0.5, 1], "trials": 4}


def test_full_disk_loses_only_current_trial():
    probe = Probe(create_needle_model(), **SMALL_RUN)
    with pytest.raises(InputError, match="same command then resumes"), limit_file_size(5000):
        probe.run()
    saved_count = len(list(load_run(probe.directory).trial_log))
    with pytest.raises(OSError, match=r"trials\.jsonl"), limit_file_size(2000):
        Probe(create_needle_model(), **SMALL_RUN).run()

    model = create_needle_model()
    resumed = Probe(model, **SMALL_RUN).run().run
    assert (resumed.directory, len(model.prompts)) == (probe.directory, 24 - saved_count)
    assert 0 < saved_count < len((probe.directory / "trials.jsonl").read_text().splitlines()) == 24


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_failure_saving_profile_repeats_no_trial(monkeypatch, error):
    def fail(profile):
        raise error

    with monkeypatch.context() as patch, pytest.raises(type(error)):
        patch.setattr(measurement, "add_profile", fail)
        Probe(create_needle_model(), **SMALL_RUN).run()
    model = create_needle_model()
    Probe(model, **SMALL_RUN).run()
    assert (model.prompts, find_profile(model.setup).tasks["needle"].control.trials) == ([], 12)


def test_concurrent_probes_get_separate_directories():
    probes = [Probe(create_needle_model(), **SMALL_RUN, seed=seed) for seed in (0, 1)]
    first, second = (load_run(probe.run().run.directory) for probe in probes)
    assert (first.design.seed, second.design.seed) == (0, 1)
    assert not {t.expected for t in first.trial_log} & {t.expected for t in second.trial_log}


def test_probe_rejects_run_written_after_design(tmp_path):
    first, second = (
        Probe(create_needle_model(), **SMALL_RUN, seed=seed, out=tmp_path) for seed in (0, 1)
    )
    first.run()
    with pytest.raises(InputError, match="Another probe has just written"):
        second.run()
    assert load_run(tmp_path).design.seed == 0


def test_unfinished_run_resumes_after_earlier_run_is_deleted():
    finished, stopped = (
        Probe(create_needle_model(), **SMALL_RUN, max_time_s=s).run().run for s in (None, 0)
    )
    finished.directory.rename(finished.directory.with_name("kept"))
    assert Probe(create_needle_model(), **SMALL_RUN).directory == stopped.directory


@pytest.mark.parametrize("hangs", [True, False])
def test_server_timeout_or_disconnect_leaves_run_resumable(server, cli, hangs):  # noqa: F811
    def fail(handler):
        if hangs:
            server.is_closing.wait()
        handler.connection.shutdown(socket.SHUT_RDWR)

    server.set_responses(*[StreamResponse()] * 30, StreamResponse(before_end=fail))
    model = ["--model", "openai:served", "--base-url", f"{server.url}/v1", "--window", "8k"]
    command = ["probe", *model, "--tasks", "needle", "--lengths", "600", "--trials", "8", "--json"]
    stopped = cli(*command, "--timeout", "0.25" if hangs else "60")
    assert (stopped.code, stopped.json["stopped"]) == (3, "errors")

    scored = sum(trial.is_scored for trial in load_run(stopped.json["run"]).trial_log)
    server.set_responses(StreamResponse())
    server.calls.clear()
    resumed = cli(*command)
    assert (resumed.code, resumed.json["run"]) == (0, stopped.json["run"])
    assert len(server.completions) == 2 * 88 - scored
