"""Ignore files, dependency trees and credential file names in a directory walk."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from leadline.documents import ExcludedPath, find_files

requires_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def create_files(*names, text="Text"):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def list_sources(*paths, **options):
    return sorted(file.source.removeprefix("./") for file in find_files(paths, **options).files)


def list_exclusions(*paths, **options):
    return {e.source.removeprefix("./"): e.kind for e in find_files(paths, **options).excluded}


def run_git(*arguments):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, env=environment).stdout.decode()


def generate_pattern(random):
    segments = ["a", "b", "ab", "*", "**", "a*", "?", "[ab]", "[!a]", "*.txt", "a.txt", "é *"]
    segments += ["\\#c", "#c", "[[:upper:]]*", "a[!a]b", "a.t[x]t"]
    body = "/".join(random.choices(segments, k=random.choice([1, 1, 2, 3])))
    return random.choice(["", "", "/", "!", "!/"]) + body + random.choice(["", "", "/", "  "])


@requires_git
@pytest.mark.parametrize("seed", range(3))
def test_random_rules_select_the_same_files_as_git(seed):
    random = Random(seed)
    run_git("init")
    directories = ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/a/"]
    create_files(*(d + n for d in directories for n in ("a.txt", "ab", "#c", "é 1", "B.md")))
    for _ in range(40):
        rules = {
            name: "\n".join(generate_pattern(random) for _ in range(random.randrange(6)))
            for name in (".git/info/exclude", ".gitignore", "a/.gitignore", "a/b/.gitignore")
        }
        for name, text in rules.items():
            create_files(name, text=text)
        untracked = run_git("ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]
        expected = sorted(name for name in untracked if not name.endswith(".gitignore"))
        assert list_sources(".") == expected, rules


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", [".gitignore", ".leadlineignore"])
def test_ignore_file_saved_on_windows(name, encoding):
    create_files("a.txt", "résumé.txt", "drafts/b.txt")
    Path(name).write_bytes("résumé.txt\r\n[\r\n!\r\nx\\\r\ndrafts/\r\n".encode(encoding))
    assert list_exclusions(".") == {"résumé.txt": "ignored", "drafts": "ignored"}


def test_parent_gitignore_applies_only_inside_its_repository():
    create_files("repo/docs/a.log", "repo/docs/b.txt", "repo/docs/c.md", "repo/docs/d.csv")
    create_files(".gitignore", text="*.txt")
    create_files(".leadlineignore", text="*.csv")
    create_files("repo/.gitignore", text="/docs/a.log")
    assert list(list_exclusions("repo/docs")) == ["repo/docs/d.csv"]
    create_files("repo/.git/info/exclude", text="*.md")
    assert list_sources("repo/docs") == list_sources(".") == ["repo/docs/b.txt"]


@requires_git
def test_worktree_uses_the_exclude_file_of_its_repository():
    run_git("init", "repo")
    run_git("-C", "repo", "commit", "--allow-empty", "-m", "Start")
    run_git("-C", "repo", "worktree", "add", "../tree")
    create_files("repo/.git/info/exclude", text="*.log")
    create_files("tree/a.log", "tree/b.txt")
    assert list_sources("tree") == ["tree/b.txt"]


def test_leadlineignore_overrides_gitignore():
    create_files("docs/a.pdf", "docs/b.pdf")
    create_files("docs/.gitignore", text="*.pdf")
    create_files(".leadlineignore", text="!a.pdf")
    assert list_sources(".") == ["docs/a.pdf"]


@pytest.mark.parametrize(
    "rule", ["data", "/data/", "data/*", "data/**", "*", "data/*\n!data/.keep"]
)
@pytest.mark.parametrize("directory", ["data", "data/sub"])
def test_named_ignored_directory_is_read_under_the_other_rules(rule, directory):
    create_files(".git/HEAD", "data/sub/a.txt", "data/sub/b.log", "data/sub/id_rsa")
    create_files(".gitignore", text=f"*.log\n{rule}")
    assert list_sources(".") == []
    assert list_sources(directory) == ["data/sub/a.txt"]


def test_allowlist_applies_in_a_named_directory():
    create_files("hr/handbook.pdf", "hr/salaries.csv")
    create_files(".leadlineignore", text="hr/*\n!hr/handbook.pdf")
    assert list_sources("hr") == ["hr/handbook.pdf"]


def test_named_paths_are_read_and_not_reported_as_excluded():
    create_files("a.txt", "b.log", "id_rsa", "out/c.txt")
    create_files(".gitignore", text="*.log\nout")
    listing = find_files([".", "a.txt", "b.log", "id_rsa", "out"])
    assert [file.is_named for file in listing.files] == [True, True, True, False]
    assert listing.excluded == []


def test_dependency_tree_is_one_entry_and_returns_without_ignore():
    dependency_files = {
        "node_modules": ["left-pad/index.js", "b/index.js"],
        "py311": ["pyvenv.cfg", "bin/activate"],
        "conda": ["conda-meta/history"],
        "lib/site-packages": ["six.py"],
        "go/vendor": ["modules.txt"],
    }
    documents = ["build/permit.txt", "env/impact.txt", "go/go.mod", "vendor/contract.txt"]
    create_files(*documents, *(f"{d}/{n}" for d, names in dependency_files.items() for n in names))
    assert list_sources(".") == documents
    assert list_exclusions(".") == dict.fromkeys(dependency_files, "dependency")
    assert list_exclusions(".", ignore=False) == {}
    assert list_sources("py311") == ["py311/bin/activate", "py311/pyvenv.cfg"]


@pytest.mark.parametrize("ignore", [True, False])
def test_credentials_are_excluded_by_name(ignore):
    credentials = ["id_rsa", "id_ed25519_work", "Server.PEM", "server.pem.bak", "tls.key"]
    credentials += ["credentials.json", "app-service-account.json", "kubeconfig", "prod.env"]
    credentials += ["terraform.tfstate", "terraform.tfstate.backup", "prod.auto.tfvars.json"]
    credentials += ["release.jks", "client.p12", "secrets.yaml", "credentials", "prod.env~"]
    documents = ["credentials policy.pdf", "id_rsa.pub", "credentials.py", "secrets.md", "key"]
    documents += ["staff credentials.csv", "main.tf", "config", "env", "trade secrets.json"]
    create_files(*credentials, *documents, ".kube/config")
    Path("slides.key").write_bytes(b"PK\x03\x04")
    assert list_sources(".", ignore=ignore) == sorted([*documents, "slides.key"])
    assert list_exclusions(".", ignore=ignore) == dict.fromkeys(credentials, "credential")
    assert list_sources(".kube", ignore=ignore) == []


@pytest.mark.parametrize(("name", "kind"), [("a.log", "ignored"), ("id_rsa", "credential")])
def test_directory_with_only_excluded_files_is_skipped_with_the_remedy(name, kind):
    create_files(f"docs/{name}")
    create_files("docs/.gitignore", text="*")
    files, [skipped], excluded = find_files(["docs"])
    assert files == []
    assert "excluded" in skipped.reason
    assert "`ignore=False`" in skipped.reason
    assert excluded == [ExcludedPath(f"docs/{name}", str(Path("docs", name).resolve()), kind)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs named pipes")
def test_ignore_file_that_is_not_a_regular_file_is_empty():
    create_files("a.txt")
    os.mkfifo(".gitignore")
    Path(".leadlineignore").mkdir()
    assert list_sources(".") == ["a.txt"]


def test_walk_without_ignore_files_does_not_import_pathspec():
    create_files("a.txt")
    code = "import sys; from leadline.documents import find_files; find_files(['.']); "
    subprocess.run(
        [sys.executable, "-c", code + "assert 'pathspec' not in sys.modules"], check=True
    )
