"""The built-in tasks, in the order that `leadline probe --list-tasks` prints them."""

from itertools import cycle

from leadline.probe.task import Sample, Task
from leadline.probe.tasks import lookup, reasoning

_VARIABLE_TRACKING_EXAMPLE = (
    "For example, after VAR QQA = 12, VAR QQB = VAR QQA and VAR QQC = 34, "
    "the variables with the value 12 are QQA and QQB."
)
# RULER's configurations, with one question per haystack. Generated text replaces its essays and
# its two question sets, so scores are not comparable with the published ones.
_RULER_TASKS = [
    *(
        Task(f"ruler-{name}", f"RULER's niah_{name.replace('-', '_')}", generate, answer_tokens=128)
        for name, generate in lookup.RULER_NEEDLE_GENERATORS.items()
    ),
    Task(
        "ruler-vt",
        "RULER's vt",
        lambda draw: Sample(
            [reasoning.generate_chain_question(draw)], cycle(lookup.NOISE_SENTENCES)
        ),
        answer_tokens=64,
        example=_VARIABLE_TRACKING_EXAMPLE,
    ),
    *(
        Task(f"ruler-qa-{n}", f"RULER's qa_{n}", generate, style="passages", stands_alone=True)
        for n, generate in enumerate(lookup.RULER_QA_GENERATORS, 1)
    ),
]
_TASKS = [
    Task(
        "aggregation",
        "count mentions that are spread through the text",
        reasoning.generate_counting_sample,
        request="Reply with the number alone.",
        answer_tokens=24,
    ),
    Task(
        "common-words",
        "the ten words that recur most in a list",
        reasoning.generate_common_words_sample,
        answer_tokens=120,
        style="numbered",
        control_units=reasoning.RARE_WORDS_PER_BLOCK,
        example="For example, the most common word in 1. ab 2. cd 3. ab 4. ef is ab.",
    ),
    Task(
        "frequent-words",
        "the three most frequent words, by Zipf's law",
        reasoning.generate_frequent_words_sample,
        answer_tokens=50,
        control_units=200,
    ),
    Task(
        "coverage",
        "list eight items, one from each eighth",
        reasoning.generate_coverage_sample,
        answer_tokens=80,
    ),
    Task(
        "key-value",
        "one value among JSON pairs of random UUIDs",
        lookup.generate_key_value_sample,
        answer_tokens=96,
        style="lines",
    ),
    Task(
        "lookalike",
        "a clause beside its older version and a near miss",
        lookup.generate_lookalike_sample,
    ),
    Task(
        "multi-document",
        "a gold passage moved among passages of its kind",
        lookup.generate_multi_document_sample,
        style="passages",
        stands_alone=True,
    ),
    Task("multi-fact", "where a carried object ends up", reasoning.generate_multi_fact_sample),
    Task(
        "needle",
        "one fact, asked for in its own words",
        lookup.generate_needle_sample,
        request="Answer briefly, from the documents above.",
        answer_tokens=24,
    ),
    Task(
        "multi-key",
        "one fact among three with similar keys",
        lambda draw: lookup.generate_needle_sample(draw, 3),
    ),
    Task(
        "multi-value",
        "four values of one key",
        lookup.generate_multi_value_sample,
        answer_tokens=80,
    ),
    Task(
        "multi-query",
        "the values of four keys at once",
        lookup.generate_multi_query_sample,
        answer_tokens=96,
    ),
    Task(
        "no-overlap",
        "a fact that shares no word with its question",
        lookup.generate_no_overlap_sample,
    ),
    *_RULER_TASKS,
    Task(
        "two-hop",
        "two facts, joined by a name",
        reasoning.generate_two_hop_sample,
        answer_tokens=40,
    ),
    Task(
        "variable-tracking",
        "every variable that a value reaches in four hops",
        reasoning.generate_variable_tracking_sample,
        answer_tokens=64,
        example=_VARIABLE_TRACKING_EXAMPLE,
    ),
]

BUILTIN_TASKS = {task.name: task for task in _TASKS}
RULER_TASK_NAMES = (*(task.name for task in _RULER_TASKS), "common-words", "frequent-words")
