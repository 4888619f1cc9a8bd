"""Random file operations never reveal labeled text, and never withhold an unrelated file."""

import random
import re
import shutil
import time

import pytest

import leadline
from leadline.documents import read_documents
from tests.retrieval.texts import generate_filler, write_file

STEP_COUNT = 60
MARKER = re.compile(r"(?:SECRET|PUBLIC)\d+")


class FileSystemModel:
    """Public files stay in the public directories; labeled files and directories go anywhere."""

    def __init__(self, root, store, seed):
        self.root, self.store, self.random = root, store, random.Random(seed)
        self.counter = 1000 * seed
        self.public_directories = [root / "docs", root / "news"]
        self.labeled_directories = [root / "hr"]
        self.deleted_files = []
        self.history = []
        for directory in self.public_directories:
            self.create_file(directory, "PUBLIC")
        for _ in range(3):
            self.create_file(root / "hr", "SECRET")
        time.sleep(0.012)  # File times have the resolution of the kernel's clock tick.
        store.index(root / "hr", labels="hr")
        self.corpus = store.open(root, fast=True)

    def generate_name(self):
        self.counter += 1
        return f"n{self.counter}"

    def create_file(self, directory, kind):
        name = self.generate_name()
        text = (
            f"{kind}{self.counter} {generate_filler(self.random.choice([2, 8, 60]), self.counter)}"
        )
        write_file(directory / f"{name}.txt", text)

    def choose_file(self):
        return self.random.choice(sorted(self.root.rglob("*.txt")))

    def choose_target(self, name, text):
        directories = self.public_directories + self.labeled_directories * ("SECRET" in text)
        path = self.random.choice(directories) / name
        is_renamed = path.exists() or self.random.random() < 0.5
        return path.with_stem(self.generate_name()) if is_renamed else path

    def create_public_file(self):
        self.create_file(self.random.choice(self.public_directories), "PUBLIC")

    def create_labeled_file(self):
        self.create_file(self.random.choice(self.labeled_directories), "SECRET")
        self.check_invariants()  # A file that leaves before any command ran was never labeled.

    def move_file(self):
        path = self.choose_file()
        path.rename(self.choose_target(path.name, path.read_text()))

    def copy_file(self):
        path = self.choose_file()
        copy = self.random.choice([shutil.copy, shutil.copy2])
        copy(path, self.choose_target(path.name, path.read_text()))

    def edit_in_place(self):
        path = self.choose_file()
        write_file(path, f"{path.read_text()} Revised.")

    def edit_by_replacement(self):
        path = self.choose_file()
        write_file(path.with_suffix(".tmp"), f"{path.read_text()} Amended.").replace(path)

    def delete_file(self):
        if len(list(self.root.rglob("*.txt"))) > 3:
            path = self.choose_file()
            self.deleted_files.append((path.name, path.read_text()))
            path.unlink()

    def restore_file(self):
        if self.deleted_files:
            name, text = self.random.choice(self.deleted_files)
            write_file(self.choose_target(name, text), text)

    def rename_directory(self):
        directories = self.random.choice([self.public_directories, self.labeled_directories])
        index = self.random.randrange(len(directories))
        directories[index] = directories[index].rename(self.root / self.generate_name())

    def copy_directory(self):
        source = self.random.choice(self.public_directories + self.labeled_directories)
        target = shutil.copytree(source, self.root / self.generate_name())
        if source in self.public_directories:
            self.public_directories.append(target)

    def rebuild_index(self):
        self.random.choice([self.store.index, self.store.forget])(self.root)

    def check_invariants(self):
        texts = {str(path): path.read_text() for path in self.root.rglob("*.txt")}
        expected = {path for path, text in texts.items() if "PUBLIC" in text}
        corpus = self.random.choice([self.corpus, self.store.open(self.root, fast=True)])
        assert {d.source for d in corpus.documents()} == expected, self.history
        assert {file.source for file in corpus.files(labels="hr")} == texts.keys(), self.history
        if self.store.url:
            documents = leadline.Corpus.open(self.store.url).documents()
        else:
            documents = read_documents([self.root])
        markers = MARKER.findall(" ".join(getattr(item, "text", "") for item in documents))
        assert sorted(markers) == sorted(MARKER.match(texts[path])[0] for path in expected)

    def run_step(self):
        operation = self.random.choice(
            [
                self.create_public_file,
                self.create_labeled_file,
                self.move_file,
                self.move_file,
                self.copy_file,
                self.edit_in_place,
                self.edit_by_replacement,
                self.delete_file,
                self.restore_file,
                self.rename_directory,
                self.copy_directory,
                self.rebuild_index,
                self.check_invariants,
            ]
        )
        self.history.append(operation.__name__)
        operation()


@pytest.mark.parametrize("seed", range(4))
def test_random_operations_preserve_labels(tmp_path, store, seed):
    model = FileSystemModel(tmp_path, store, seed)
    for _ in range(STEP_COUNT):
        model.run_step()
    model.check_invariants()
