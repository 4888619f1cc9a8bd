"""A loopback model that responds immediately, as OpenAI, Anthropic, Gemini and Ollama would."""

import re

from tests.models.dialects import RawResponse, StreamResponse

_CHARACTERS_PER_TOKEN = 4
_PASSAGE = re.compile(r"^\[(\d+)\].*\n(?:.{0,60}\n)*?((?:\S+ ){8})", re.MULTILINE)


def configure_instant_responses(server, window_tokens=1 << 20):
    """Make a MockServer find a probe's needle, and answer anything else with a quote.

    A model whose name is a number has that window.
    """

    def respond(call):
        server.calls.clear()
        text, name = call.text, call.body.get("model", "")
        limit_tokens = int(name) if name.isdigit() else window_tokens
        if (tokens := _count_tokens(text)) > limit_tokens:
            message = (
                f"This model's maximum context length is {limit_tokens} tokens. "
                f"However, your messages resulted in {tokens} tokens."
            )
            return RawResponse(
                400, {"error": {"message": message, "code": "context_length_exceeded"}}
            )
        words = re.findall(r"\s*\S+", _build_response(text))
        if call.dialect == "openai" and not call.body.get("stream"):
            message = {"role": "assistant", "content": "".join(words)}
            return {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
        return StreamResponse(tuple(words), prompt_tokens=tokens, output_tokens=len(words))

    info = {"general.architecture": "llama", "llama.context_length": window_tokens}
    server.respond = respond
    server.routes = {
        "/api/show": {"model_info": info},
        "/api/version": {"version": "0.20.0"},
        "/api/ps": {"models": [{"name": "smol", "context_length": window_tokens}]},
        "/api/tags": {"models": []},
        "/api/chat": {"done": True},
        "/v1/messages/count_tokens": lambda call: {"input_tokens": _count_tokens(call.text)},
    }
    return server


def _count_tokens(text):
    return len(text) // _CHARACTERS_PER_TOKEN + 1


def _build_response(text):
    key = re.search(r"code for the (\w+ \w+)\?", text[-500:])
    if key and (index := text.find(f"code for the {key[1]} is ")) >= 0:
        return text[index : index + 80].partition(".")[0]
    if passage := _PASSAGE.search(text):
        return f'It says: "{passage[2].strip()}" [{passage[1]}]'
    return "The documents do not say."
