"""Compare shared haystacks with one prompt per trial: time and cost at equal interval width.

    python -m benchmarks.probe.sharing [MODEL [LENGTH [HAYSTACKS]]]

Both sides get the same questions and the same engine. The baseline is timed on a sample, and
scaled to the independent trials that would give the shared run's interval at its accuracy.
"""

import os
import sys
import time
from itertools import count

from leadline import load_model
from leadline.core.model import Completion, Model, Usage
from leadline.probe import arms
from leadline.probe.prompts import ProbePrompt, ProbePromptBuilder
from leadline.probe.scoring import score_response
from leadline.probe.tasks import BUILTIN_TASKS
from leadline.stats import compute_clustered_interval, compute_wilson_interval

TASK = BUILTIN_TASKS["needle"]
DEPTHS = [step / 10 for step in range(11)]
SINGLE_PROMPT_COUNT = 11
CACHE_READ, CACHE_WRITE, OUTPUT = 0.1, 1.25, 4  # Relative to an uncached prompt token.


def build_prompts(model: Model, haystack: int, arm: str, length: int) -> list[ProbePrompt]:
    builder = ProbePromptBuilder(
        model, TASK, TASK.sample(1, haystack, DEPTHS, length), str(haystack)
    )
    return list(builder.build_prompts(arm, length))


def run_batch(model: Model, batch: list[ProbePrompt]) -> tuple[list[float], list[Usage], float]:
    start_s = time.perf_counter()
    results = list(model.complete([p.prompt for p in batch], max_output_tokens=TASK.answer_tokens))
    seconds = time.perf_counter() - start_s
    completions = [
        (result, batch[result.index]) for result in results if isinstance(result, Completion)
    ]
    scores = [
        score_response(completion.text, p.question, p.distractors, p.prompt).value
        for completion, p in completions
    ]
    return scores, [completion.usage for completion, _ in completions], seconds


def compute_billed_cost(usages: list[Usage], prefix_tokens: int) -> float:
    """Compute the cost with one cache write, cache reads after it, and full-price suffixes."""
    uncached_cost = sum(
        (u.prompt_tokens or 0) - prefix_tokens + OUTPUT * (u.output_tokens or 0) for u in usages
    )
    return uncached_cost + prefix_tokens * (CACHE_WRITE + CACHE_READ * (len(usages) - 1))


def main(name: str, length: int, haystack_count: int) -> None:
    os.environ["LEADLINE_PREFIX_CACHE_GB"] = "0"
    model = load_model(name)
    run_batch(model, build_prompts(model, -1, arms.BASELINE, 512))
    clusters, shared_s, shared_cost = [], 0.0, 0.0
    for haystack in range(haystack_count):
        batch = build_prompts(model, haystack, arms.BASELINE, length)
        scores, usages, seconds = run_batch(model, batch)
        prompt = batch[0].prompt
        clusters.append(scores)
        shared_s += seconds
        shared_cost += compute_billed_cost(
            usages, sum(model.counter.count_texts([prompt.system, prompt.prefix]))
        )
    single_runs = [
        run_batch(
            model, [build_prompts(model, haystack_count + n, arms.SINGLE, length)[n % len(DEPTHS)]]
        )
        for n in range(SINGLE_PROMPT_COUNT)
    ]
    single_s = sum(seconds for *_, seconds in single_runs) / len(single_runs)
    single_cost = sum(compute_billed_cost(usages, 0) for _, usages, _ in single_runs) / len(
        single_runs
    )

    shared, trials = compute_clustered_interval(clusters), sum(map(len, clusters))
    width = shared.high - shared.low
    equivalent_trials = next(
        n
        for n in count(1)
        if (w := compute_wilson_interval(shared.value * n, n)).high - w.low <= width
    )
    print(f"{name} at {length:,} tokens")
    print(f"shared: {shared.value:.1%} ({shared.low:.1%} to {shared.high:.1%}) of {trials} trials")
    print(f"a trial: {shared_s / trials:.2f} s shared, {single_s:.2f} s alone")
    print(f"the same width takes {equivalent_trials} independent trials")
    print(f"wall time: {shared_s / (equivalent_trials * single_s):.1%} of one prompt a trial")
    print(
        f"billed cost: {shared_cost / (equivalent_trials * single_cost):.1%} of one prompt a trial"
    )


if __name__ == "__main__":
    defaults = ["local:HuggingFaceTB/SmolLM2-135M-Instruct", "2048", "40"]
    model_name, *numbers = [*sys.argv[1:], *defaults[len(sys.argv) - 1 :]]
    main(model_name, *map(int, numbers))
