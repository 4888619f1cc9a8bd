"""Compare `fit` with LangChain's `trim_messages`, with the same tokenizer in one process.

    python benchmarks/history/trimming.py CHATS.jsonl.gz [--tokenizer NAME] [--every N]

Needs langchain-core. CHATS has one `{"messages": [...]}` a line, in OpenAI's format. Nothing is
cached between timed runs, and the conversion to LangChain's messages is not timed.
"""

import argparse
import gzip
import json
import statistics
import time
from itertools import cycle, islice, pairwise

from langchain_core.messages import BaseMessage, convert_to_messages, trim_messages

import leadline

REPEATS = 5
BUDGET_TOKENS = 8000


def get_text(message):
    calls = [call["name"] + json.dumps(call["args"]) for call in getattr(message, "tool_calls", ())]
    return "\n".join([message.content, *calls])


def trim_with_langchain(messages, budget_tokens, tokenizer, *, cache_counts=False):
    """Trim as LangChain's guide advises. With `cache_counts`, no message is tokenized twice."""
    token_counts = {}

    def count_tokens(batch: list[BaseMessage]) -> int:
        if not cache_counts:
            token_counts.clear()
        uncounted = [message for message in batch if id(message) not in token_counts]
        token_counts.update(
            zip(map(id, uncounted), tokenizer.count_texts([*map(get_text, uncounted)]), strict=True)
        )
        return 3 + sum(4 + token_counts[id(message)] for message in batch)

    return trim_messages(
        messages,
        max_tokens=budget_tokens,
        token_counter=count_tokens,
        include_system=True,
        start_on="human",
    )


def build_history(chats, length, salt):
    """Concatenate the turns of `chats`. `salt` makes each text miss the tokenizer's cache."""
    turns = [message for chat in chats for message in chat[1:]]
    messages = [chats[0][0], *islice(cycle(turns), length - 1)]
    while messages[-1]["role"] != "user":
        messages.pop()
    return [
        message | {"content": message["content"] and f"{salt}.{index} {message['content']}"}
        for index, message in enumerate(messages)
    ]


def measure_times(chats, tokenizer):
    runs = {
        "fit": lambda raw, _: leadline.fit(raw, BUDGET_TOKENS, tokenizer),
        "fit, retrieve": lambda raw, _: leadline.fit(
            raw, BUDGET_TOKENS, tokenizer, strategy="retrieve"
        ),
        "fit, summary": lambda raw, _: leadline.fit(
            raw, BUDGET_TOKENS, tokenizer, strategy="summary"
        ),
        "trim_messages": lambda _, converted: trim_with_langchain(
            converted, BUDGET_TOKENS, tokenizer
        ),
        "trim_messages, counts cached": lambda _, converted: trim_with_langchain(
            converted, BUDGET_TOKENS, tokenizer, cache_counts=True
        ),
    }
    for length in (20, 200, 2000, 20_000):
        for name, run in runs.items():
            times_s = []
            for repeat in range(REPEATS if length <= 2000 else 1):
                raw = build_history(chats, length, f"{name}{length}{repeat}")
                converted = convert_to_messages(raw)
                start_s = time.perf_counter()
                run(raw, converted)
                times_s.append(time.perf_counter() - start_s)
            print(f"{length:6,} messages  {name:30}{1000 * statistics.median(times_s):9.1f} ms")


def has_orphan(messages):
    calls = {call["id"] for message in messages for call in getattr(message, "tool_calls", ())}
    return calls != {message.tool_call_id for message in messages if message.type == "tool"}


def check_validity(chats, tokenizer):
    totals = {
        name: dict.fromkeys(("runs", "refused", "orphans", "lost", "over"), 0)
        for name in ("fit", "trim_messages")
    }

    def record_result(name, selected, converted, budget_tokens):
        question = next(message for message in reversed(converted) if message.type == "human")
        tokens = 3 + sum(4 + n for n in tokenizer.count_texts([*map(get_text, selected)]))
        totals[name]["runs"] += 1
        totals[name]["orphans"] += has_orphan(selected)
        totals[name]["lost"] += question not in selected
        totals[name]["over"] += tokens > budget_tokens

    for chat in chats:
        converted = convert_to_messages(chat)
        for budget_tokens in range(1000, 9001, 100):
            record_result(
                "trim_messages",
                trim_with_langchain(converted, budget_tokens, tokenizer),
                converted,
                budget_tokens,
            )
            try:
                selected = leadline.fit(chat, budget_tokens, tokenizer).messages
            except leadline.InputError:
                totals["fit"]["refused"] += 1
            else:
                record_result("fit", convert_to_messages(selected), converted, budget_tokens)
    print("`lost` is the latest question; `refused` is an error that says what does not fit")
    for name, counts in totals.items():
        print(f"{name:15}{counts}")


def count_cache_breaks(chats, tokenizer):
    raw = build_history(chats, 1000, "")
    converted = convert_to_messages(raw)
    ends = [index + 1 for index, message in enumerate(raw) if message["role"] == "user"][60:]
    fitted = [leadline.fit(raw[:end], BUDGET_TOKENS, tokenizer) for end in ends]
    trimmed = [trim_with_langchain(converted[:end], BUDGET_TOKENS, tokenizer) for end in ends]
    for name, prompts in (
        ("fit", [result.messages for result in fitted]),
        ("trim_messages", trimmed),
    ):
        breaks = sum(
            current[: len(previous)] != previous for previous, current in pairwise(prompts)
        )
        mean_length = statistics.mean(map(len, prompts))
        print(
            f"{name:15}new prefix in {breaks} of {len(ends) - 1} turns; {mean_length:.0f} messages"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chats")
    parser.add_argument("--tokenizer", default="o200k_base")
    parser.add_argument("--every", type=int, default=1, help="Check every Nth chat; 0 only times.")
    arguments = parser.parse_args()
    with gzip.open(arguments.chats) as file:
        chats = [json.loads(line)["messages"] for line in file]
    tokenizer = leadline.load_tokenizer(arguments.tokenizer)
    leadline.fit(chats[0], 10**6, tokenizer)  # Exclude the imports from the timings.
    measure_times(chats, tokenizer)
    if arguments.every:
        count_cache_breaks(chats, tokenizer)
        check_validity(chats[:: arguments.every], tokenizer)


if __name__ == "__main__":
    main()
