"""Four writers and four readers, with a writer killed and the server crashed under them."""

import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import leadline
from leadline.retrieval.index import analysis, refresh
from leadline.retrieval.index import blocks as index_format
from tests import postgres
from tests.retrieval.texts import generate_filler, write_file

MACHINE_COUNT = 4
FILE_COUNT = 3
PARAGRAPH_COUNT = 100  # Several blocks, so that a partial write is possible.
TIMEOUT_S = 120


def build_revision(name, number):
    """Build a text whose every paragraph contains `name` and the revision `number`."""
    return "".join(
        f"Ledger {name}x{number}x says this. {generate_filler(2, part)}\n\n"
        for part in range(PARAGRAPH_COUNT)
    )


def find_revisions(name, text):
    return {int(number) for number in re.findall(rf"Ledger {name}x(\d+)x", text)}


def list_file_names(machine):
    return [f"m{machine}f{file}" for file in range(FILE_COUNT)]


def run_writer(url, directory, machine):
    """Rewrite and index the files of `machine` until stopped; print each committed revision."""
    refresh.COMMIT_INTERVAL_CHARS = analysis.BATCH_BYTES = 0
    for number in count(1):
        is_last = (directory / "stop").exists()
        for name in list_file_names(machine):
            write_file(directory / machine / f"{name}.txt", build_revision(name, number))
        # All machines also store one text at once, each under its own path.
        write_file(directory / machine / "common.txt", build_revision("common", number))
        leadline.index(directory / machine, store=url)
        print(number, flush=True)
        if is_last:
            return


def run_reader(url, directory, machine):
    """Fail on a partial or missing document, or on a revision older than one already read."""
    index_format.MAX_SCANNED_BLOCKS = 1
    corpus, latest_revisions = leadline.Corpus.open(url, fast=True), {}
    for iteration in count(1):
        is_last = (directory / "stop").exists()
        for document in corpus.documents():
            name = Path(document.source).stem
            [number] = find_revisions(name, document.text)
            assert document.text == build_revision(name, number)
            assert number >= latest_revisions.get(document.source, 0)
            latest_revisions[document.source] = number
        assert len(corpus.files()) == len(latest_revisions) == MACHINE_COUNT * (FILE_COUNT + 1)
        name = list_file_names(machine)[iteration % FILE_COUNT]
        passages = corpus.search("ledger", 300, sources=directory / machine / f"{name}.txt")
        [number] = set().union(*(find_revisions(name, passage.text) for passage in passages))
        assert all(p.text == build_revision(name, number)[p.start : p.end] for p in passages)
        print(iteration, flush=True)
        if is_last:
            return


def wait_until(condition):
    deadline_s = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < deadline_s
    return result


def test_faults_never_lose_or_expose_partial_documents(tmp_path, postgres_url):
    def start_process(role, machine):
        command = [
            sys.executable,
            "-m",
            __name__,
            role,
            f"{postgres_url}?application_name={role}{machine}",
        ]
        process = subprocess.Popen(
            [*command, tmp_path, str(machine)], stdout=subprocess.PIPE, text=True
        )
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        return process

    def wait_for_iterations(processes):
        """Wait until each process has finished two iterations."""
        for process in processes:
            for _ in range(2):
                assert process.stdout.readline(), f"{process.args[3]} ended"

    def is_mid_write(name):
        query = "SELECT 1 FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND query ~ 'COPY' "
        return postgres.run_sql(postgres_url, f"{query} AND application_name ~ '{name}'")

    with ExitStack() as cleanup:
        writers = [start_process("writer", machine) for machine in range(MACHINE_COUNT)]
        wait_for_iterations(writers)
        readers = [start_process("reader", machine) for machine in range(MACHINE_COUNT)]
        wait_for_iterations(readers)

        killed_writer = writers.pop(0)
        while True:  # Stop it repeatedly until it is inside a transaction.
            wait_until(lambda: is_mid_write("writer0"))
            killed_writer.send_signal(signal.SIGSTOP)
            if is_mid_write("writer0"):
                break
            killed_writer.send_signal(signal.SIGCONT)
        killed_writer.kill()
        accepted = 2 + len(killed_writer.stdout.readlines())
        wait_until(lambda: is_mid_write("writer"))
        postgres.crash_and_restart_server()
        (tmp_path / "stop").touch()
        assert [process.wait(TIMEOUT_S) for process in writers + readers] == [0] * (
            2 * MACHINE_COUNT - 1
        )

    def read_stored_texts():
        return {doc.source: doc.text for doc in leadline.Corpus.open(postgres_url).documents()}

    on_disk = {str(path): path.read_text() for path in tmp_path.rglob("*.txt")}
    after_faults = read_stored_texts()
    assert after_faults.keys() == on_disk.keys()
    for source, text in after_faults.items():
        if Path(source).parent.name == "0":
            assert min(find_revisions(Path(source).stem, text)) >= accepted
        else:
            assert text == on_disk[source]
    leadline.index(tmp_path / "0", store=postgres_url)
    assert read_stored_texts() == on_disk
    blocks = "(SELECT sum(blocks) FROM leadline.contents), (SELECT count(*) FROM leadline.blocks)"
    [sizes] = postgres.run_sql(postgres_url, f"SELECT {blocks}, count(*) FROM leadline.words")
    assert len(set(sizes)) == 1


if __name__ == "__main__":
    role, url, directory, machine = sys.argv[1:]
    {"writer": run_writer, "reader": run_reader}[role](url, Path(directory), machine)
