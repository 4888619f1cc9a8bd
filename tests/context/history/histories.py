"""Builders of synthetic message histories, and a check of the providers' ordering rules."""

import json

SYSTEM = {"role": "system", "content": "You are a travel agent."}


def make_user(text):
    return {"role": "user", "content": text}


def make_assistant(text):
    return {"role": "assistant", "content": text}


def make_call(*ids, **arguments):
    function = {"name": "look_up", "arguments": json.dumps(arguments, separators=(",", ":"))}
    calls = [{"id": call_id, "type": "function", "function": function} for call_id in ids]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def make_result(call_id, text="Seat 4A is free."):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def make_filler(tokens):
    return " ".join(["word"] * tokens)


def make_history(turn_count, tokens=10):
    """Build `turn_count` exchanges, followed by a user message."""
    messages = [SYSTEM]
    for turn in range(turn_count):
        messages += [
            make_user(f"Question {turn}?"),
            make_assistant(f"Reply {turn} {make_filler(tokens)}"),
        ]
    return [*messages, make_user("The last question?")]


def as_anthropic(messages):
    """Convert `messages` to Anthropic's format: a system prompt, and content blocks."""
    converted = []
    for message in messages[1:]:
        blocks = [{"type": "text", "text": message["content"]}] if message["content"] else []
        if message["role"] == "tool":
            call_id, text = message["tool_call_id"], message["content"]
            blocks = [{"type": "tool_result", "tool_use_id": call_id, "content": text}]
        for tool_call in message.get("tool_calls", ()):
            name, arguments = (
                tool_call["function"]["name"],
                json.loads(tool_call["function"]["arguments"]),
            )
            blocks.append(
                {"type": "tool_use", "id": tool_call["id"], "name": name, "input": arguments}
            )
        role = "assistant" if message["role"] == "assistant" else "user"
        if converted and converted[-1]["role"] == role:
            converted[-1]["content"] += blocks
        else:
            converted.append({"role": role, "content": blocks})
    return messages[0]["content"], converted


def find_protocol_errors(messages):
    """List why OpenAI, Anthropic or a strict chat template would reject `messages`."""
    errors, pending_ids, previous_role = [], [], "assistant"
    for message in messages:
        role = message["role"]
        blocks = message["content"] if isinstance(message["content"], list) else []
        result_ids = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        for call_id in [message["tool_call_id"]] if role == "tool" else result_ids:
            pending_ids.remove(call_id) if call_id in pending_ids else errors.append(
                "orphaned result"
            )
        if role != "tool":
            errors += ["unanswered call"] * len(pending_ids)
            pending_ids = [tool_call["id"] for tool_call in message.get("tool_calls", ())]
            pending_ids += [block["id"] for block in blocks if block["type"] == "tool_use"]
        if role == previous_role != "tool":
            errors.append(f"{role} out of turn")
        previous_role = previous_role if role == "system" else role
    return errors + ["unanswered call"] * len(pending_ids)
