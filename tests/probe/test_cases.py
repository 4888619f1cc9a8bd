import json
import re

import pytest

from leadline.core.document import Document
from leadline.core.errors import InputError
from leadline.probe.cases import CaseLocator, ProbeCase, read_cases
from leadline.probe.measurement import Probe
from leadline.profiles.store import find_profile
from leadline.report.probe import format_task_notes
from tests.fakes import FakeModel
from tests.probe.fake_responders import get_question

CASES = [ProbeCase("Who pays, and when?", (("UK", "Britain"),)), ProbeCase("Größe?", (("12.50",),))]
SHIPS = ["Albatross", "Bittern", "Cormorant", "Dunlin", "Egret", "Fulmar"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.jsonl",
            '{"question": "Who pays, and when?", "answers": ["UK", "Britain"]}\n\n'
            '{"id": 2, "question": "Größe?", "answer": 12.50}\n',
        ),
        (
            "a.json",
            '[{"Question": "Who pays, and when?", "answers": {"text": ["UK", "Britain"]}},\n'
            '{"query": "Größe?", "expected": "12.50"}]',
        ),
        ("a.csv", 'question,answer\n"Who pays, and when?",UK|Britain\nGröße?,12.50\n'),
        ("a.csv", 'q,a\n"Who pays, and when?",\x1b[32mUK\x1b[0m|Britain\nGröße?,12.50'),
        ("a.csv", "q,answers\n\"Who pays, and when?\",\"['UK', 'Britain']\"\nGröße?,12.50"),
        (
            "a.csv",
            "\ufeffOur tests\r\n\r\nAnswer 1;Answer 2;Question\r\n"
            "UK;Britain;Who pays, and when?\r\n;;\r\n12.50;;Größe?\r\n",
        ),
    ],
)
def test_read_cases_accepts_json_and_csv_variants(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_cases(str(tmp_path / name)) == CASES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ('{"question": "Who?", "answer": NaN}', 'line 1 has no "answer"'),
        ("Who pays?\nWhen?", 'headed "question" and "answer"'),
        ("question,answer\nWho pays?,UK\nWhen?,\n", 'line 3 has no "answer"'),
        ("question,answer\nHow much?,1,200\n", "line 2 has more cells"),
        ('question,answer\n"Who pays?,UK\nWhen?,May', "never closed"),
        ('{"question": "Who?", "answer": "UK"}\n{"answer": "May"}', 'line 2 has no "question"'),
        ('{"question": "Who?", "answer": "UK"}\n{"question": ', "line 2 is not JSON"),
        ('[{"question": "Who?", "answer": "UK"},\n{"question": "When?"}]', "entry 2 of the list"),
        pytest.param(f'{{"q": "Who?", "a": {"[" * 700}{"]" * 700}}}', "nested too", id="nested"),
    ],
)
def test_read_cases_reports_cause_of_invalid_file(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_cases(str(tmp_path / "a.csv"))


def build_passage(number, ship):
    filler = " ".join(f"Lock {number}{n} was inspected and found sound." for n in range(60))
    return f"The {ship} is berthed at pier {700 + number}. {filler}"


def find_berth(prompt):
    ship = re.search(r"the (\w+)", get_question(prompt))[1]
    match = re.search(rf"The {ship} is berthed at (pier \d+)", prompt.prefix)
    return match[1] if match and ship != "Egret" else "I do not know."


def write_cases(directory, cases):
    (directory / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    return directory / "cases.jsonl"


def build_cases():
    return [
        {"question": f"Where is the {ship} berthed?", "answer": f"pier {700 + number}"}
        for number, ship in enumerate(SHIPS)
    ]


@pytest.fixture
def case_options(tmp_path):
    text = "\n\n".join(build_passage(*numbered) for numbered in enumerate(SHIPS))
    (tmp_path / "log.txt").write_text(f"{text}\n\nZebedee signs for deliveries.")
    return {"paths": [tmp_path / "log.txt"], "fast": True, "lengths": [700], "depths": [0, 0.5, 1]}


def test_misses_are_classified_by_failure_stage(tmp_path, case_options):
    absent_case = {"question": "Where is the Gannet berthed?", "answer": "pier 999"}
    unretrieved_case = {"question": "Who inspected the Lock?", "answer": "Zebedee"}
    cases = write_cases(tmp_path, [*build_cases(), absent_case, unretrieved_case])
    options = case_options | {"cases": cases, "trials": 2, "out": tmp_path / "run"}
    run = Probe(FakeModel(find_berth, window_tokens=1000), **options).run().run
    stages = {t.question: t.remark for t in run.trial_log if t.arm == "pipeline" and t.score < 1}
    assert stages == {
        absent_case["question"]: "reading",
        unretrieved_case["question"]: "retrieval",
        "Where is the Egret berthed?": "model",
    }
    assert run.to_json()["pipeline"]["accuracy"]["correct"] == 5
    assert "The grid leaves out 1 case " in list(format_task_notes(run, "cases"))[-1]

    resumed_model = FakeModel(find_berth, window_tokens=1000)
    assert not Probe(resumed_model, **options).run().run.missing
    assert not resumed_model.prompts


def test_cases_are_measured_by_length_and_depth(tmp_path, case_options):
    model = FakeModel(find_berth)
    cases = write_cases(tmp_path, build_cases()[:4])
    run = Probe(model, cases=cases, **case_options).run().run
    assert find_profile(model.setup).lookup_task.at_least == 700
    assert run.tasks["cases"].closed_book.correct == 0
    long_prompts = [p for p in model.prompts if 693 <= model.count(p).tokens <= 700]
    assert len(long_prompts) == 57
    assert all(
        "was inspected" in p.prefix and p.prefix.count(find_berth(p)) == 1 for p in long_prompts
    )


def test_cases_accept_inline_passages(tmp_path):
    cases = [
        c | {"passage": build_passage(n, SHIPS[n])[:200]} for n, c in enumerate(build_cases()[:2])
    ]
    options = {"cases": write_cases(tmp_path, cases), "lengths": [500], "trials": 2}
    result = Probe(FakeModel(find_berth), **options).run().run.tasks["cases"]
    assert (result.baseline.lengths[0].accuracy.correct, result.pipeline) == (22, None)


def test_cases_without_documents_are_rejected(tmp_path, case_options):
    cases = write_cases(tmp_path, [{"question": "Who?", "answer": "Nobody here"}])
    with pytest.raises(InputError, match="Pass document paths"):
        Probe(FakeModel(), cases=cases)
    with pytest.raises(InputError, match="No answer in"):
        Probe(FakeModel(), cases=cases, **case_options)


def test_resume_rejects_changed_cases(tmp_path, case_options):
    options = case_options | {"trials": 1, "out": tmp_path / "run"}
    Probe(FakeModel(find_berth), cases=write_cases(tmp_path, build_cases()), **options).run()
    with pytest.raises(InputError, match="another setup"):
        Probe(FakeModel(find_berth), cases=write_cases(tmp_path, build_cases()[1:]), **options)


def test_prompt_echo_scores_zero_end_to_end(tmp_path, case_options):
    model = FakeModel(
        lambda prompt: prompt.prefix.split("\n", 1)[-1].split("</")[0], window_tokens=1000
    )
    cases = write_cases(tmp_path, build_cases())
    result = Probe(model, cases=cases, trials=1, **case_options).run().run.tasks["cases"]
    assert result.pipeline.accuracy.correct == 0


def test_locate_case_uses_question_evidence_and_source():
    documents = [
        Document("files/lease.txt", "The rent is due within 30 days."),
        Document("files/loan.txt", "Interest accrues after 30 days.\n\nThe lender\nmay sue."),
    ]
    locator, expected = CaseLocator(documents, ["files/scan.pdf"]), (("30 days",),)

    def locate_source(*case, **fields):
        return locator.locate_case(ProbeCase(*case, **fields)).source

    assert locate_source("When does interest accrue?", expected) == "files/loan.txt"
    assert (
        locate_source("When does interest accrue?", expected, source="lease") == "files/lease.txt"
    )
    assert locate_source("When is rent due?", expected, source="a web site") == "files/lease.txt"
    assert locate_source("When is rent due?", expected, source="./files/scan.pdf") == ""
    assert (
        locate_source("Can I be sued?", (("yes",),), evidence="lender may sue") == "files/loan.txt"
    )
    assert (
        locate_source("Is interest due?", expected, source="files\\lease.txt") == "files/lease.txt"
    )


def test_locate_case_ignores_boolean_answer_without_evidence():
    locator = CaseLocator([Document("a.txt", "No pets are allowed.")])
    assert not locator.locate_case(ProbeCase("Is there a fee?", (("no",),))).gold_passage


def test_cases_file_and_run_files_are_excluded_from_documents(tmp_path, case_options):
    absent_case = {"question": "Where is the Gannet berthed?", "answer": "pier 999"}
    cases = write_cases(tmp_path, [*build_cases()[:2], absent_case])
    options = case_options | {"paths": [tmp_path], "cases": cases, "out": tmp_path / "run"}
    model = FakeModel(find_berth)
    for trials in (1, 2):
        run = Probe(model, **options, trials=trials).run().run
    assert not any("pier 999" in prompt.prefix for prompt in model.prompts)
    assert run.tasks["cases"].pipeline.misses["reading"] == 1


@pytest.mark.parametrize("labels", [None, "hr"])
def test_cases_use_labeled_documents_only_with_label(cli, tmp_path, case_options, labels):
    (labeled := tmp_path / "private.txt").write_text("The Gannet is berthed at pier 999.")
    assert cli("index", labeled, "--label", "hr").code == 0
    case = {"question": "Where is the Gannet berthed?", "answer": "pier 999"}
    cases = write_cases(tmp_path, [*build_cases()[:2], case])
    options = case_options | {"paths": [tmp_path], "cases": cases, "labels": labels, "trials": 1}
    model = FakeModel(find_berth)
    end_to_end = Probe(model, **options).run().run.tasks["cases"].pipeline
    assert end_to_end.accuracy.correct == (3 if labels else 2)
    assert any("pier 999" in prompt.prefix for prompt in model.prompts) == bool(labels)


@pytest.mark.parametrize(("cache_min_tokens", "is_cached"), [(256, True), (10_000, False)])
def test_case_estimate_uses_cache_minimum_of_model(tmp_path, cache_min_tokens, is_cached):
    (tmp_path / "log.txt").write_text("\n\n".join(build_passage(n, SHIPS[n]) for n in (0, 1)))
    model = FakeModel(window_tokens=16_384)
    model.cache_min_tokens = cache_min_tokens
    options = {"paths": [tmp_path / "log.txt"], "fast": True, "lengths": [700], "depths": [0.5]}
    # With one depth the grid shares no prefix, so only the cases can be cached.
    probe = Probe(model, cases=write_cases(tmp_path, build_cases()[:2]), trials=1, **options)
    assert bool(probe.estimate_cost().usage.cached_tokens) == is_cached
