"""Load the inputs of a run: its tasks, and the user's documents and cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from leadline.core.document import Skipped
from leadline.core.errors import InputError
from leadline.core.model import Model, ProgressCallback
from leadline.core.paths import expand_user_path
from leadline.documents import STANDARD_INPUT, read_whole
from leadline.documents.labels.policy import parse_labels
from leadline.probe.cases import (
    CASES_TASK_NAME,
    CaseLocator,
    LocatedCase,
    build_cases_task,
    locate_inline_cases,
    read_cases,
)
from leadline.probe.design import ProbeDesign
from leadline.probe.options import ProbeSettings, validate_choices
from leadline.probe.prompts import ProbePromptBuilder
from leadline.probe.storage import is_run_file
from leadline.probe.task import Task
from leadline.probe.tasks import BUILTIN_TASKS, RULER_TASK_NAMES
from leadline.retrieval import Corpus
from leadline.text.filler import compute_digest, extract_filler_sentences

_TASKS_BY_PRESET = {
    None: ("needle", "lookalike", "two-hop", "aggregation"),
    "quick": ("needle",),
    "ruler": RULER_TASK_NAMES,
}


@dataclass(frozen=True, slots=True)
class ProbeInputs:
    """`sources` are the files of `corpus` that may be used; None means all."""

    tasks: dict[str, Task]
    filler_sentences: Sequence[str] = ()
    cases: Sequence[LocatedCase] = ()
    corpus: Corpus | None = None
    sources: Sequence[str] | None = None
    skipped: Sequence[Skipped] = ()
    labels: Sequence[str] = ()

    def create_prompt_builder(
        self, model: Model, design: ProbeDesign, task: str, haystack: int, length: int
    ) -> ProbePromptBuilder:
        sample = self.tasks[task].sample(design.seed, haystack, design.depths, length)
        if task in design.plans and len(sample.questions) != design.plans[task].questions:
            raise InputError(
                f"{task} must generate the same number of questions for every haystack."
            )
        seed = f"{design.seed}/{task}/filler {haystack}"
        return ProbePromptBuilder(model, self.tasks[task], sample, seed, self.filler_sentences)

    def compute_fingerprint(self, task: str) -> str:
        """Return a key that, with the seed, determines the questions and texts of `task`."""
        uses_prose = self.tasks[task].sample(0, 0, (0.5,), 0).filler is None
        if self.filler_sentences and uses_prose:
            return f"{self.tasks[task].version}+{compute_digest(self.filler_sentences)}"
        return self.tasks[task].version


def list_requested_tasks(settings: ProbeSettings, previous: ProbeDesign | None) -> list[str]:
    """Return the names of the tasks to which `settings` apply."""
    names = [task if isinstance(task, str) else task.name for task in settings.tasks or ()]
    if not names and (settings.preset or not (previous or settings.cases)):
        names = list(_TASKS_BY_PRESET[settings.preset])
    elif not names and previous:
        names = list(previous.plans)
    return list(dict.fromkeys([*names, *[CASES_TASK_NAME] * bool(settings.cases)]))


def load_inputs(
    settings: ProbeSettings, previous: ProbeDesign | None, on_progress: ProgressCallback | None
) -> ProbeInputs:
    previous_names = previous.plans if previous else ()
    names = [*previous_names, *list_requested_tasks(settings, previous)]
    if CASES_TASK_NAME in names and not settings.cases:
        raise InputError("This run uses your own cases. Pass `cases` and the documents' paths.")
    names = [name for name in names if name != CASES_TASK_NAME]
    custom_tasks = {task.name: task for task in settings.tasks or () if isinstance(task, Task)}
    available_tasks = BUILTIN_TASKS | custom_tasks
    validate_choices("task", names, sorted(available_tasks))
    tasks = {name: available_tasks[name] for name in names}
    if not (settings.cases or settings.paths):
        return ProbeInputs(tasks)
    contains_answers = partial(_contains_answers, settings)
    if not settings.cases:
        documents, skipped = read_whole(
            settings.paths,
            labels=settings.labels,
            ignore=settings.ignore,
            password=settings.password,
            encoding=settings.encoding,
            leave_out=contains_answers,
        )
        return ProbeInputs(tasks, extract_filler_sentences(documents), skipped=skipped)

    if str(settings.cases) == STANDARD_INPUT and STANDARD_INPUT in settings.paths:
        raise InputError("Standard input cannot supply both `cases` and a document. Use a file.")
    cases = read_cases(str(settings.cases), settings.encoding)
    if not settings.paths:
        if not all(case.evidence for case in cases):
            raise InputError('Pass document paths with `cases`, or add a "passage" to every case.')
        located, passages = locate_inline_cases(cases)
        tasks[CASES_TASK_NAME] = build_cases_task(located, passages)
        return ProbeInputs(tasks, cases=located)
    corpus = Corpus.open(
        settings.paths,
        ignore=settings.ignore,
        password=settings.password,
        encoding=settings.encoding,
        fast=settings.fast,
        on_progress=on_progress,
    )
    labels = sorted(parse_labels(settings.labels))
    files = corpus.files(labels=labels)
    allowed = [file.source for file in files if not contains_answers(file.source)]
    sources = allowed if len(allowed) < len(files) else None
    skipped = [item for item in corpus.skipped(labels=labels) if not contains_answers(item.source)]
    locator = CaseLocator(corpus.documents(sources, labels), (item.source for item in skipped))
    located = [locator.locate_case(case) for case in cases]
    if not any(case.gold_passage for case in located):
        skipped_detail = " ".join(f"{item.source}: {item.reason}" for item in skipped[:1])
        raise InputError(
            f"No answer in {settings.cases} occurs in the text that was read from the documents. "
            f'Check the paths, or quote each case\'s "evidence". {skipped_detail}'.strip(),
            kind="no_case_found",
        )
    sentences = extract_filler_sentences(corpus.documents(sources, labels)) if tasks else []
    tasks[CASES_TASK_NAME] = build_cases_task(located, locator.passages)
    return ProbeInputs(tasks, sentences, located, corpus, sources, skipped, labels)


def _contains_answers(settings: ProbeSettings, source: str) -> bool:
    """Return whether `source` is the cases file or a run's file, which would leak answers."""
    path = Path(source)
    cases_path = settings.cases and expand_user_path(settings.cases).resolve()
    return path.resolve() == cases_path or is_run_file(path)


def is_piped(path: str | Path) -> bool:
    return str(path) == STANDARD_INPUT or expand_user_path(path).is_fifo()


def has_private_input(settings: ProbeSettings, inputs: ProbeInputs) -> bool:
    """Return whether any input is password-protected or piped."""
    if any(is_piped(path) for path in (*settings.paths, settings.cases) if path):
        return True
    if inputs.corpus is not None:
        files = inputs.corpus.files(inputs.sources, inputs.labels)
        return not all(file.is_stored for file in files)
    # Documents that are read without an index do not record whether they needed the password.
    return bool(settings.password and settings.paths)
