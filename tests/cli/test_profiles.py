import pytest

from leadline.profiles.store import add_profile, list_profile_paths
from tests.answering.corpora import QUESTION, write_contract
from tests.answering.profile_builders import FAILING_VERDICTS, build_profile, build_task
from tests.fakes import FakeModel


@pytest.fixture(autouse=True)
def stored_profiles(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add_profile(build_profile(build_task("needle", FAILING_VERDICTS, best_order="edges")))
    add_profile(build_profile(build_task("needle", {1024: "pass"}), model="fake:other"))


def test_list_and_show_print_profiles(cli):
    first, second = cli("profiles", "--json").json["profiles"]
    assert first["effective_length"] == {"needle": {"at_least": 2048, "below": 4096}}
    assert (first["order"], second["model"]) == ("edges", "fake:other")
    assert "this model failed at 4,096" in cli("profiles").out
    assert "4,096 15 of 20 53%-89% fail" in " ".join(cli("profiles", "show", "model").out.split())
    assert (
        cli("profiles", "show", "other", "--json").json["tasks"]["needle"]["control_tokens"] == 400
    )


def test_exported_profile_is_usable_and_importable(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("leadline.models.load_model", lambda *_, **__: FakeModel())
    monkeypatch.setenv("LEADLINE_MODEL", "fake:model")
    write_contract(tmp_path, 150)

    def get_budget_basis(*flags):
        return cli("ask", QUESTION, "deal.md", "--fast", "--json", *flags).json["budget"]["basis"]

    assert (get_budget_basis(), get_budget_basis("--profile", "none")) == ("profile", "default")
    assert cli("profiles", "export", "fake:model", "--out", "team.json").code == 0
    (tmp_path / "piped.json").write_text(cli("profiles", "export", "fake:model").out, "utf-16")
    assert cli("profiles", "remove", "fake:model").code == 0
    assert (get_budget_basis(), get_budget_basis("--profile", "team.json")) == (
        "default",
        "profile",
    )
    assert "needle" in cli("profiles", "show", "team.json").out
    assert cli("profiles", "import", "piped.json").code == 0
    assert get_budget_basis() == "profile"


def test_corrupt_profile_is_listed_and_removable(cli):
    path = list_profile_paths()[0]
    path.write_text("{")
    assert "is damaged" in cli("profiles").out
    assert cli("profiles", "show", path.stem).code == 2
    assert (cli("profiles", "remove", path.stem).code, path.exists()) == (0, False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("show",), "Several profiles"),
        (("show", "zebra"), "No profile is named zebra"),
        (("remove",), "remove needs a NAME"),
        (("remove", "other"), "No profile is named other"),
        (("import", "none.json"), "none.json is not a file"),
        (("import", "notes.txt"), "notes.txt is"),
        (("export", "other", "--out", "notes.txt"), "is not a profile"),
        (("export", "other", "--out", "no/such.json"), "existing directory"),
    ],
)
def test_bad_input_prints_one_error_and_keeps_files(cli, tmp_path, arguments, cause):
    (tmp_path / "notes.txt").write_text("Mine.")
    result = cli("profiles", *arguments, "--json")
    assert (result.code, cause in result.json["error"]["message"]) == (2, True)
    assert (len(list_profile_paths()), (tmp_path / "notes.txt").read_text()) == (2, "Mine.")
