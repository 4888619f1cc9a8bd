"""Every command that reads files applies labels and exclusions."""

import base64
import json
import random

import pytest

import leadline
from leadline.cli.main import run
from tests.retrieval.texts import read_stored_bytes, write_file

COMMANDS = {
    "ask": ["ask", "What is the salary?", "--dry-run", "--fast"],
    "search": ["search", "salary", "--fast"],
    "count": ["count"],
}
KEY_BODY = base64.encodebytes(random.Random(0).randbytes(600)).decode()
PRIVATE_KEY = f"-----BEGIN RSA PRIVATE KEY-----\n{KEY_BODY}-----END RSA PRIVATE KEY-----\n"


@pytest.fixture
def root(tmp_path):
    write_file(tmp_path / "pub.txt", "The salary is paid monthly.")
    write_file(tmp_path / "hr/pay.txt", "The salary is SECRET.")
    leadline.index(tmp_path / "hr", labels="hr")
    return tmp_path


@pytest.fixture
def repository(tmp_path):
    write_file(tmp_path / "README.md", "The salary is paid monthly.")
    write_file(tmp_path / ".gitignore", "*.log\n")
    write_file(tmp_path / "debug.log", "The salary is IGNORED.")
    write_file(tmp_path / "node_modules/a/index.js", "// The salary is VENDORED.")
    write_file(tmp_path / "id_rsa", PRIVATE_KEY)
    write_file(tmp_path / "notes.txt", f"The salary server:\n{PRIVATE_KEY}")
    return tmp_path


@pytest.mark.parametrize("command", COMMANDS)
def test_command_filters_by_label(root, cli, command):
    assert "pay.txt" not in cli(*COMMANDS[command], root, "--json").out
    assert "pay.txt" in cli(*COMMANDS[command], root, "--json", "--label", "hr").out


@pytest.mark.parametrize(
    "command", ["ask", "chat", "search", "count", "index", "probe", "perplexity", "extend", "lab"]
)
def test_command_accepts_access_options(capsys, command):
    assert run([command, "--help"]) == 0
    assert {"--label", "--no-ignore"} <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize("has_cases", [False, True])
@pytest.mark.parametrize("labels", [None, "hr"])
def test_probe_sends_labeled_text_only_with_label(root, tmp_path_factory, has_cases, labels):
    from tests.fakes import FakeModel

    model = FakeModel()
    options = {"tasks": ["needle"], "lengths": [512], "depths": [0.5], "trials": 1}
    if has_cases:
        case = {"question": "When is the salary paid?", "answer": "monthly"}
        options["cases"] = write_file(
            tmp_path_factory.mktemp("cases") / "a.jsonl", json.dumps(case)
        )
    leadline.measure(model, paths=[root], labels=labels, fast=True, **options)
    assert ("SECRET" in str(model.batches)) == bool(labels)


@pytest.mark.parametrize("command", COMMANDS)
def test_command_excludes_credentials_and_ignored_files(repository, home, cli, command):
    def list_exclusions(*arguments):
        result = cli(*COMMANDS[command], *arguments, "--json")
        assert KEY_BODY[:40] not in result.out
        return sorted(item["kind"] for item in result.json["skipped"])

    assert list_exclusions(repository) == ["credential", "credential", "dependency", "ignored"]
    assert b"IGNORED" not in read_stored_bytes(home)
    assert list_exclusions(repository, "--no-ignore") == ["credential", "credential"]
    output = " ".join(cli(*COMMANDS[command], repository).out.split())
    assert "1 ignored path, 1 dependency tree, 2 credential files" in output


def test_named_credential_is_read_but_not_stored(repository, home, cli):
    for name in ("notes.txt", "id_rsa"):
        assert KEY_BODY[:40] in cli("search", "salary", repository / name, "--fast").out
    assert KEY_BODY[:40].encode() not in read_stored_bytes(home)


def test_newly_ignored_file_leaves_index(repository, home):
    leadline.index(repository, ignore=False)
    assert leadline.index(repository).removed == 2
    assert b"IGNORED" not in read_stored_bytes(home)
