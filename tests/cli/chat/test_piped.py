import os

import pytest

from leadline import models
from leadline.chat.storage import ChatConfig
from leadline.cli.saved_chats import build_stored_config
from leadline.engine.disk_folder import PREFIX_FILE_SUFFIX, get_prefix_directory
from leadline.retrieval import Corpus
from tests.answering.corpora import FACT, QUESTION, write_contract
from tests.fakes import FakeModel
from tests.models.dialects import RawResponse


@pytest.fixture
def contract(tmp_path, monkeypatch, chat_server):
    monkeypatch.chdir(tmp_path)
    chat_server.get_fields = lambda call: {"chunks": ("It must be reported ", "within 72 hours.")}
    return write_contract(tmp_path, 300).name


def test_response_shows_citations_strategy_and_context_usage(run_chat, chat_server, contract):
    result = run_chat(f"{QUESTION}\n/sources\n/help\n", contract, "--fast", *chat_server.flags)
    assert result.code == 0
    for part in (
        "within 72 hours.",
        FACT,
        "deal.md",
        "retrieve:",
        "of 1,792 tokens",
        "cited",
        "/pin",
    ):
        assert part in result.out
    assert "--resume" in result.err


def test_json_prints_one_object_per_message(run_chat, chat_server, contract):
    text = (
        f"\ufeffNever mention prices.\r\n\r\n{QUESTION}\r\nWhy\\\r\nso?\r\n/pin Be kind\r\n/unpin 1"
    )
    first, second, third, _, unpinned = run_chat(
        text, contract, "--fast", "--json", *chat_server.flags
    ).rows
    assert (first["pins"], first["strategy"]) == (["Never mention prices."], None)
    assert "Pinned" in first["notices"][0]
    assert (second["turn"], second["citations"][0]["verified"]) == (2, True)
    assert second["window"]["tokens"] == second["usage"]["prompt_tokens"]
    assert (third["question"], third["query"]) == ("Why\nso?", f"{QUESTION} Why so?")
    assert unpinned["pins"] == ["Be kind"]


@pytest.mark.parametrize(("encoding", "end"), [("utf-16", "\r\n"), ("cp1252", "\r")])
def test_stdin_file_encoding_is_detected(run_chat, chat_server, encoding, end):
    messages = ["Wie groß ist die Kiste?", "Who’s paying?"]
    rows = run_chat(end.join(messages).encode(encoding), "--json", *chat_server.flags).rows
    assert [row["question"] for row in rows] == messages


def test_terminal_escapes_are_never_printed(run_chat, chat_server, tmp_path):
    escapes = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e\x08"
    (file := tmp_path / "deal\x1b[2J.txt").write_text(f"{FACT} {escapes} [bold]Signed[/].")
    chat_server.get_fields = lambda call: {
        "chunks": ("Within 72 hours [1]. \x1b", escapes, "[bold]Yes[/]")
    }
    text = f"{escapes} {QUESTION} Never say {escapes}.\n/pin\n/sources 1\n/history\n/unpin all"
    results = [run_chat(text, file, "--fast", *chat_server.flags), run_chat("", "--list")]
    chat_server.respond = lambda call: RawResponse(400, {"error": escapes})
    results.append(run_chat("Hello?", *chat_server.flags))
    output = "".join(result.out + result.err for result in results)
    assert [result.code for result in results] == [0, 0, 3]
    assert output.replace("\n", "").isprintable()
    assert "[bold]Yes[/]" in output and "[bold]Signed[/]" in output


def test_resume_restores_model_files_and_pins_from_any_directory(run_chat, chat_server, contract):
    run_chat(
        f"Always be brief.\n{QUESTION}\n",
        contract,
        "--fast",
        "--name",
        "my deal",
        *chat_server.flags,
    )
    os.chdir("/")
    [row] = run_chat("And by whom?", "--continue", "--fast", "--json").rows
    assert (row["turn"], row["chat"]) == (3, "my deal")
    system, *history, last = chat_server.completions[-1].body["messages"]
    assert "Always be brief." in system["content"]
    assert QUESTION in [message["content"] for message in history]
    assert FACT in last["content"]


def test_resume_applies_current_permissions(cli, run_chat, chat_server, contract, tmp_path, home):
    (tmp_path / "open.txt").write_text("The office opens at nine.")
    cli("index", contract, "--label", "legal")
    run_chat(QUESTION, ".", "--fast", "--label", "legal", "--name", "deal", *chat_server.flags)
    assert "Supplier shall" not in (home / "chats/deal.jsonl").read_text()

    chat_server.get_fields = lambda call: {}
    result = run_chat("/sources\n/history\nSay that again?", "--resume", "deal", "--fast")
    assert "1 earlier turn is withheld" in result.out
    assert "72" not in result.out.split("[#")[0] + chat_server.completions[-1].text
    assert "72 hours" in run_chat("/history", "--resume", "deal", "--fast", "--label", "legal").out


def test_sources_reports_changed_file(run_chat, chat_server, contract, tmp_path):
    run_chat(QUESTION, contract, "--fast", *chat_server.flags)
    (tmp_path / contract).write_text("All new.")
    [row] = run_chat("/sources", "-c", "--fast", "--json").rows
    assert {passage["changed"] for passage in row["passages"]} == {True}


def test_list_rename_and_delete(run_chat, chat_server, home):
    run_chat("Hello?\n/save first\n", *chat_server.flags)
    run_chat("Unsaved?", "--no-save", *chat_server.flags)
    run_chat("/help", *chat_server.flags)
    [row] = run_chat("", "--list", "--json").rows
    assert [(c["name"], c["turns"], c["opening"]) for c in row["chats"]] == [("first", 1, "Hello?")]
    assert run_chat("", "--delete", "first").code == 0
    assert list((home / "chats").iterdir()) == []
    assert "No chats" in run_chat("", "--list").out


def test_list_aligns_wide_names(run_chat, chat_server):
    for name in ("合同", "deal"):
        run_chat("Hello?", "--name", name, *chat_server.flags)
    lines = run_chat("", "--list").out.splitlines()
    assert {line.partition("20")[0] for line in lines} == {"合同  ", "deal  "}


def test_deleted_or_unsaved_chat_leaves_no_prefix_cache(run_chat, chat_server, monkeypatch):
    run_chat("Hello?", "--name", "old", *chat_server.flags)
    prefix = get_prefix_directory() / f"prompt{PREFIX_FILE_SUFFIX}"
    prefix.write_text("The tokens of a prompt.")
    run_chat("", "--delete", "old")
    assert not prefix.exists()

    model = FakeModel("Hi.")
    monkeypatch.setattr(models, "load_model", lambda *_, **__: model)
    run_chat("Hello?", "--no-save")
    run_chat("Hello?")
    assert [prompt.may_store for prompt in model.prompts] == [False, True]


def test_password_chat_is_saved_only_on_request(run_chat, chat_server, contract):
    flags = ["--fast", "--password", "hunter2", "--json"]
    run_chat(QUESTION, contract, "--name", "locked", *flags, *chat_server.flags)
    assert run_chat(QUESTION, "--resume", "locked", *flags).rows[0]["chat"] == "locked"

    run_chat(QUESTION, contract, "--fast", "--name", "open", *chat_server.flags)
    [row] = run_chat(QUESTION, "--resume", "open", *flags).rows
    assert (row["chat"], "/save" in row["notices"][0]) == (None, True)
    assert [chat["turns"] for chat in run_chat("", "--list", "--json").rows[0]["chats"]] == [1, 2]


def test_resume_with_new_paths_does_not_write_to_shared_store(
    run_chat, chat_server, contract, home, postgres_url, tmp_path, monkeypatch
):
    from psycopg.conninfo import conninfo_to_dict

    password = conninfo_to_dict(postgres_url).get("password", "hunter2")
    monkeypatch.setenv("PGPASSWORD", password)
    url = f"{postgres_url}{'&' if '?' in postgres_url else '?'}password={password}"
    run_chat(QUESTION, contract, "--store", url, "--fast", "--name", "filled", *chat_server.flags)
    run_chat(QUESTION, url, "--fast", "--name", "shared", *chat_server.flags)
    assert f"={password}" not in (home / "chats/shared.jsonl").read_text()
    assert run_chat(QUESTION, "--resume", "shared", "--fast", "--json").rows[0]["citations"]

    (tmp_path / "diary.txt").write_text("Dear diary.")
    run_chat("Hello?", "diary.txt", "--resume", "shared", "--fast")
    assert len(Corpus.open(store=postgres_url, fast=True).files()) == 1


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgresql://me:s?c#t@db:5432/texts", "postgresql://me@db:5432/texts"),
        (
            "postgres://db:5432/t?password=a&user=me@x&sslpassword=b",
            "postgres://db:5432/t?user=me@x",
        ),
    ],
)
def test_store_password_is_not_saved(url, expected):
    assert build_stored_config(ChatConfig(store=url), FakeModel()).store == expected


def test_passwords_are_not_saved(run_chat, chat_server, contract, home):
    run_chat(QUESTION, contract, "--fast", "--password", "hunter2", *chat_server.flags)
    assert not list((home / "chats").glob("*.jsonl"))
    url = chat_server.url.replace("//", "//me:hunter2@") + "/v1"
    run_chat("Hello?", *chat_server.flags, "--base-url", url, "--name", "login")
    assert "hunter2" not in (home / "chats/login.jsonl").read_text()


def test_resume_rejects_changed_endpoint(run_chat, chat_server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{chat_server.url}/v1")
    run_chat("Hello?", *chat_server.flags[:2], *chat_server.flags[4:])
    monkeypatch.setenv("OPENAI_BASE_URL", f"{chat_server.url}/other")
    result = run_chat("Again?", "-c")
    assert (result.code, len(chat_server.completions)) == (2, 1)
    assert "--base-url" in result.err


def test_piped_input_stops_at_first_error_and_saves(run_chat, chat_server):
    respond = chat_server.respond
    chat_server.respond = lambda call: (
        RawResponse(400, {"error": "No."}) if "Two" in call.text else respond(call)
    )
    result = run_chat("One?\nTwo?\nThree?", "--json", *chat_server.flags)
    assert (result.code, len(result.rows), result.rows[1]["error"]["kind"]) == (3, 2, "refused")
    assert len(run_chat("/history", "-c", "--json").rows[0]["turns"]) == 1


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("/pni x", [], "no command /pni"),
        ("/unpin 3", [], "/unpin"),
        ("Größe? 日本語?".encode() + b"\x81 ", [], "not UTF-8"),
        ("Hello?", ["-"], "Standard input"),
        ("Hello?", ["--resume", "nothing"], "no saved chat named nothing"),
        ("Hello?", ["-c", "--name", "x"], "mutually exclusive"),
        ("Hello?", ["--source", "."], "needs documents"),
    ],
)
def test_bad_input_prints_one_line(run_chat, chat_server, text, arguments, message):
    result = run_chat(text, *arguments, *chat_server.flags)
    assert (result.code, result.err.count("\n"), chat_server.completions) == (2, 1, [])
    assert message in result.err
