"""Identify the software and the window of a server that has OpenAI's API."""

import math
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from leadline.core.cancellation import acquire_unless_canceled
from leadline.core.errors import AuthenticationError, UnknownModelError
from leadline.models.errors import RetryingRequester
from leadline.models.remote import compute_cooldown_s
from leadline.models.request import sum_token_counts

# Not `n_ctx_train` or `max_context_length`, which are the model's and not the server's.
_WINDOW_KEYS = ("max_model_len", "context_length", "context_window")


@dataclass(frozen=True, slots=True)
class ServerInfo:
    software: Literal["llama.cpp", "vllm", "ollama"] | None = None
    window_tokens: int | None = None
    slots: int | None = None
    revision: str | None = None
    template: str | None = None
    served_model_names: tuple[str, ...] = ()
    """The server's model list, if it lacks the requested model."""


class ServerDetector:
    """`detected_server` is set only by a conclusive detection, never after a transient failure."""

    def __init__(self, requester: RetryingRequester) -> None:
        self.detected_server: ServerInfo | None = None
        self.root_url = requester.endpoint.url.removesuffix("/v1")
        self._requester, self._endpoint, self._name = requester, requester.endpoint, requester.model
        self._next_detection_time = -math.inf
        self._lock = threading.RLock()

    def get_server(self) -> ServerInfo:
        """Return the detected server, or a generic one until a later detection succeeds."""
        if self.detected_server:
            return self.detected_server
        with acquire_unless_canceled(self._lock):
            if (start_time := time.monotonic()) >= self._next_detection_time:
                self._requester.call_or_none(self.require_server)
                end_time = time.monotonic()
                self._next_detection_time = end_time + compute_cooldown_s(end_time - start_time)
        return self.detected_server or ServerInfo()

    def require_server(self) -> ServerInfo:
        self.detected_server = self.detected_server or self._detect_server()
        return self.detected_server

    def _detect_server(self) -> ServerInfo:
        entries = self._requester.call_if_supported(self._list_models) or []
        entries_by_id = {str(entry.get("id")): entry for entry in entries}
        entry = entries_by_id.get(self._name, {})
        owner = (entry or (entries[0] if entries else {})).get("owned_by")
        # vLLM lists a LoRA adapter without a window, and names its base model.
        parent = entries_by_id.get(str(entry.get("parent")), {})
        windows = (fields.get(key) for fields in (entry, parent) for key in _WINDOW_KEYS)
        window_tokens = sum_token_counts(next(filter(None, windows), None))
        names = () if entry else tuple(entries_by_id)
        if owner == "vllm" or "max_model_len" in entry:
            return ServerInfo("vllm", window_tokens, None, entry.get("root"), None, names)
        if window_tokens is None:
            for fetch_server in (self._fetch_llama_cpp, self._fetch_ollama):
                if server := self._try_route(fetch_server):
                    return server
        return ServerInfo(None, window_tokens, served_model_names=names)

    def _try_route(self, fetch_server: Callable[[], ServerInfo | None]) -> ServerInfo | None:
        """Return None if the server lacks or denies the route. A transient failure raises."""
        try:
            return self._requester.call_if_supported(fetch_server)
        except (AuthenticationError, UnknownModelError):
            return None

    def _list_models(self) -> list[dict[str, Any]]:
        listing = self._endpoint.fetch_metadata(f"{self._endpoint.url}/models")
        return list(map(dict, listing if isinstance(listing, list) else listing["data"]))

    def _fetch_llama_cpp(self) -> ServerInfo:
        url = f"{self.root_url}/props"
        props = self._endpoint.fetch_metadata(url, params={"model": self._name})
        return ServerInfo(
            "llama.cpp",
            window_tokens=sum_token_counts(props["default_generation_settings"]["n_ctx"]),
            slots=sum_token_counts(props.get("total_slots")),
            # llama.cpp accepts any model name, so only the file identifies the model.
            revision=re.split(r"[/\\]", props.get("model_path") or "")[-1] or None,
            template=props.get("chat_template"),
        )

    def _fetch_ollama(self) -> ServerInfo | None:
        version = self._endpoint.fetch_metadata(f"{self.root_url}/api/version")["version"]
        return ServerInfo("ollama", slots=1) if version else None
