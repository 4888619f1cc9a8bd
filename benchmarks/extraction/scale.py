"""Time `leadline extract` on a new index, and again with one file added.

python -m benchmarks.extraction.scale [--contracts 100] [--fields 10]

Beyond CUAD's 100 contracts, the texts repeat with other years and names, so that each is one row.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.extraction.cuad import FIELDS, load_contracts, write_contracts


def vary_contract(text, copy_number):
    if not copy_number:
        return text
    text = re.sub(r"\b(?:19|20)\d\d\b", lambda year: str(int(year[0]) + copy_number), text)
    name = r"\b(?=(?:[A-Z][\w&-]*,? ){1,4}(?i:inc|llc|corp|corporation|ltd|limited|l\.p)\b)"
    return re.sub(name, f"{chr(ord('A') + copy_number % 26)}x", text) + f"\n{copy_number}\n"


def measure_command(title, command):
    start_s = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"The command ended with the status {status}."
    print(
        f"{title}: {time.monotonic() - start_s:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of "
        f"CPU, {usage.ru_maxrss / 1024:.0f} MiB",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contracts", type=int, default=100)
    parser.add_argument("--fields", type=int, default=len(FIELDS))
    arguments = parser.parse_args()
    originals = list(load_contracts("all")[0].values())
    positions = (divmod(index, len(originals)) for index in range(arguments.contracts + 1))
    texts = [vary_contract(originals[index], copy_number) for copy_number, index in positions]
    fields = [f"--field={field}" for field in [*FIELDS.values()][-arguments.fields :]]
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["LEADLINE_HOME"] = temporary
        directory = Path(temporary, "contracts")
        command = [sys.executable, "-m", "leadline", "extract", directory, *fields]
        command += ["--model", "extractive", "--out", Path(temporary, "table.xlsx")]
        for title, selected in (("First run", texts[:-1]), ("One file added", texts)):
            write_contracts({f"{i:04}.txt": text for i, text in enumerate(selected)}, directory)
            measure_command(title, command)


if __name__ == "__main__":
    main()
