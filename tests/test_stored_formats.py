"""Files written by 0.2.0 open and resume, through the CLI and the public API only."""

import json
import os
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import leadline

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "v0_2_0"
ORIGINAL_BASE_URL = "http://127.0.0.1:33937/v1"
ORIGINAL_DIRECTORY = re.compile(r"/tmp/leadline-fixture-\d")
PROFILE_FILE_NAME = "openai-served-cc076969f080.json"
# The revision of a model directory is a digest that includes the mtime of its weights.
WEIGHTS_MTIME_NS = {"model": 1799339400575479465, "extend_finished": 1799339404167953271}

PROBE_ARGUMENTS = {
    "tasks": "--tasks needle --lengths 512,2k --depths 0,0.5,1 --trials 6",
    "cases": "--cases cases.jsonl documents --fast --lengths 512 --depths 0,0.5,1 --trials 2",
}
CHAT_COMMAND = "chat --resume supply --fast --memory summary --budget 200 --json"
LAB_COMMAND = (
    "lab --length 16 --width 16 --layers 1 --steps 3 --designs rope --seeds 1 --cost-lengths 32"
)
ATTENTION_COMMAND = "lab attention extend_finished --lengths 200 --trials 1 --dtype float32"
EXTEND_COMMAND = (
    "extend model --to 256 --method linear --finetune book.txt --steps 4 --train-tokens 32 "
    "--rank 2 --learning-rate 0.01 --dtype float32 --device cpu --no-recheck"
)
EXTEND_LOSSES = [5.510070323944092, 5.752500534057617, 5.682679653167725, 5.553927421569824]
MOCK_REPLY = "The price of timber is 117 crowns a ton."


class CompletionHandler(BaseHTTPRequestHandler):
    """Records each chat completion prompt and streams MOCK_REPLY."""

    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        prompt = "\n".join(message["content"] for message in body["messages"])
        if "The opening password" not in prompt:  # A server without usage is tested for truncation.
            self.server.prompts.append(prompt)
        chunk = {"choices": [{"delta": {"content": MOCK_REPLY}, "finish_reason": "stop"}]}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mock_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), CompletionHandler) as server:
        server.prompts = []
        server.base_url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def data_directory(tmp_path, home, mock_server, monkeypatch):
    """A copy of the fixtures with current paths and base URL, as cwd and LEADLINE_HOME."""
    directory = shutil.copytree(FIXTURE_DIRECTORY, tmp_path.resolve() / "data")
    for path in directory.rglob("*.json*"):
        text = ORIGINAL_DIRECTORY.sub(directory.as_posix(), path.read_text("utf-8"))
        path.write_text(text.replace(ORIGINAL_BASE_URL, mock_server.base_url), "utf-8")
    for name, mtime_ns in WEIGHTS_MTIME_NS.items():
        os.utime(directory / name / "model.safetensors", ns=(mtime_ns, mtime_ns))
    monkeypatch.setenv("LEADLINE_HOME", str(directory))
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture
def run_json(cli):
    def run_command(command):
        result = cli(*command.split(), "--json")
        assert result.code == 0, result.err
        return result.json

    return run_command


@pytest.fixture
def model_flags(mock_server):
    return f"--model openai:served --base-url {mock_server.base_url} --window 4096"


@pytest.fixture
def resume_chat(cli, tmp_path, monkeypatch):
    def send_lines(*lines, history_tokens=400):
        input_path = tmp_path / "input.txt"
        input_path.write_text("\n".join(lines) + "\n")
        with input_path.open() as stdin:
            monkeypatch.setattr("sys.stdin", stdin)
            result = cli(*CHAT_COMMAND.split(), "--history", history_tokens)
        assert result.code == 0, result.err
        return [json.loads(line) for line in result.out.splitlines()]

    return send_lines


def read_json_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_profile_exports_every_stored_field(run_json):
    expected = json.loads(Path("profiles", PROFILE_FILE_NAME).read_text())
    run_json("profiles export openai:served --out exported.json")
    exported = json.loads(Path("exported.json").read_text())
    assert exported == expected
    needle_lengths = exported["tasks"]["needle"]["lengths"]
    assert [(row["prompt_tokens"], row["verdict"]) for row in needle_lengths] == [
        (387, "undecided"),
        (1765, "fail"),
    ]


def test_profile_file_name_is_unchanged(run_json):
    shutil.rmtree("profiles")
    shutil.copy(FIXTURE_DIRECTORY / "profiles" / PROFILE_FILE_NAME, "original.json")
    run_json("profiles import original.json")
    assert [path.name for path in Path("profiles").glob("*.json")] == [PROFILE_FILE_NAME]


def test_profile_limits_the_ask_budget(run_json, model_flags):
    profile_flag = f"--profile profiles/{PROFILE_FILE_NAME}"
    answer = run_json(f"ask timber documents --fast --dry-run {profile_flag} {model_flags}")
    assert answer["budget"] == {"tokens": 100, "basis": "profile"}
    assert "1,765" in answer["reason"]


@pytest.mark.parametrize(
    ("run_name", "expected_cells", "expected_prompt_tokens"),
    [
        ("tasks", [(512, 6, 6)] * 3 + [(2048, 0, 6)] * 3, 40_053),
        ("cases", [(512, 2, 2), (512, 1, 2), (512, 1, 2)], 3_820),
    ],
)
def test_finished_probe_run_sends_no_request(
    run_json, model_flags, mock_server, run_name, expected_cells, expected_prompt_tokens
):
    result = run_json(f"probe {PROBE_ARGUMENTS[run_name]} --out runs/{run_name} {model_flags}")
    assert mock_server.prompts == []
    cells = [(cell["length"], cell["correct"], cell["trials"]) for cell in result["cells"]]
    assert cells == expected_cells
    assert result["usage"]["prompt_tokens"] == expected_prompt_tokens


@pytest.mark.parametrize("run_name", PROBE_ARGUMENTS)
def test_interrupted_probe_run_sends_only_missing_trials(
    run_json, model_flags, mock_server, run_name
):
    trials_path = Path("runs", run_name, "trials.jsonl")
    stored_trials = read_json_lines(trials_path)
    trials_path.write_text("".join(trials_path.read_text().splitlines(keepends=True)[:-2]))
    run_json(f"probe {PROBE_ARGUMENTS[run_name]} --out runs/{run_name} {model_flags}")
    trials = read_json_lines(trials_path)
    assert len(mock_server.prompts) == 2
    assert len(trials) == len(stored_trials)
    assert all(trial in trials for trial in stored_trials[:-2])
    assert {trial["question"] for trial in trials[-2:]} == {
        trial["question"] for trial in stored_trials[-2:]
    }
    assert trials[-1].keys() == stored_trials[-1].keys()


def test_probe_runs_render_and_compare(run_json):
    run_json("report runs/tasks runs/cases --out report.html")
    page = Path("report.html").read_text("utf-8")
    for text in ("The code is 1.", "What is the price of barley?", "It is 5 crowns.", "1,765"):
        assert text in page
    shutil.copytree("runs/tasks", "runs/copy")
    assert leadline.compare("runs/tasks", "runs/copy").regression is False


def test_chat_restores_turns_pins_and_sources(run_json, resume_chat, mock_server):
    assert "supply" in json.dumps(run_json("chat --list"))
    history, pins, sources = resume_chat("/history", "/pin", "/sources")
    records = read_json_lines(FIXTURE_DIRECTORY / "chats" / "supply.jsonl")
    turns = [record["turn"] for record in records if "turn" in record]
    assert len(turns) == 20
    assert [(turn["question"], turn["answer"]) for turn in history["turns"]] == [
        (turn["question"], turn["reply"]) for turn in turns
    ]
    assert pins["pins"] == ["Always answer in English.", "We act for the buyer."]
    assert len(sources["passages"]) == 6
    assert sources["passages"][0]["text"] == "1.1 The timber is supplied by Acme Ltd."
    assert mock_server.prompts == []


def test_chat_resumes_from_its_stored_summary(resume_chat, mock_server):
    stored_records = read_json_lines("chats/supply.jsonl")
    [reply] = resume_chat("What is the price of timber?")
    assert (reply["turn"], reply["chat"], reply["answer"]) == (21, "supply", MOCK_REPLY)
    assert reply["citations"][0]["verified"]
    assert "The first was: What is the price of linen?" in mock_server.prompts[0]
    assert "We act for the buyer." in mock_server.prompts[-1]
    assert read_json_lines("chats/supply.jsonl")[: len(stored_records)] == stored_records


def test_chat_withholds_turns_of_a_restricted_document(resume_chat, mock_server):
    leadline.index("documents/supply.txt", labels=["legal"])
    Path("documents/public.txt").write_text("The canteen opens at noon.\n")
    resume_chat("When does the canteen open?", history_tokens=2000)
    assert mock_server.prompts
    assert not any("crowns" in prompt for prompt in mock_server.prompts)


def test_lab_run_reuses_its_scores_and_costs(run_json):
    result = run_json(LAB_COMMAND)
    assert Path(result["folder"]).name == "6ca72916da83"
    [design] = result["designs"]
    [seed_result] = design["by_seed"]
    assert seed_result["training_s"] == 4.736925974999999
    assert seed_result["scores"][0] == {
        "tokens": 16,
        "loss_nats": 3.536959171295166,
        "correct": [7, 7, 8, 8],
        "trials": [138, 119, 125, 130],
    }
    assert design["costs"] == [
        {
            "tokens": 32,
            "time_s": 0.0005999569404761777,
            "peak_bytes": 46592,
            "flops": 303104,
            "kept_bytes": 4096,
        }
    ]


def test_interrupted_lab_run_scores_its_stored_weights(run_json):
    Path("lab/6ca72916da83/scores/rope-0.json").unlink()
    [seed_result] = run_json(LAB_COMMAND)["designs"][0]["by_seed"]
    assert seed_result["training_s"] == 4.736925974999999
    assert seed_result["scores"][0]["loss_nats"] == pytest.approx(3.536959, abs=1e-3)


def test_lab_attention_run_reuses_its_measurements(run_json):
    result = run_json(f"{ATTENTION_COMMAND} --out lab_attention")
    [row] = result["by_length"]
    assert result["needle_heads"] == [[0, 1], [0, 0]]
    assert (row["first_tokens_by_layer"], row["needle_by_layer"]) == ([0.020585], [0.005341])
    file_names = sorted(path.name for path in Path("lab_attention").glob("*/*.json"))
    assert file_names == ["200-0.json", "200-1.json"]


def test_finished_extend_job_loads_without_training(cli):
    result = cli(*EXTEND_COMMAND.split(), "--out", "extend_finished", "--json")
    assert result.json["losses"] == EXTEND_LOSSES
    weights_mtime_ns = Path("extend_finished/model.safetensors").stat().st_mtime_ns
    assert weights_mtime_ns == WEIGHTS_MTIME_NS["extend_finished"]
    assert leadline.load_model("local:extend_finished").limits.window_tokens == 256


def test_interrupted_extend_job_resumes_at_step_3(cli):
    result = cli(*EXTEND_COMMAND.split(), "--out", "extend_interrupted", "--json")
    assert re.findall(r"step (\d) of 4", result.err) == ["3", "4"]
    assert result.json["losses"] == pytest.approx(EXTEND_LOSSES, rel=1e-4)
    assert leadline.load_model("local:extend_interrupted").limits.window_tokens == 256
