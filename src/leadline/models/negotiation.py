"""Resend a request without an optional feature that the server rejects, and remember that."""

import json
import logging
import re
from collections import deque
from collections.abc import Callable, Iterator, Set
from dataclasses import replace

from leadline.core.errors import ServerOverflowError
from leadline.models.endpoint import Endpoint, HTTPStatusError
from leadline.models.errors import classify_error, iter_causes
from leadline.models.request import CompletionRequest, Feature, StreamChunk

logger = logging.getLogger(__name__)

# What an error message says when it rejects each feature. The first match applies.
_REJECTION_PATTERNS: dict[Feature, str] = {
    Feature.CHAT_COMPLETIONS: (
        r"v1/responses|responses api|not a chat model|chatcompletion operation does not work"
    ),
    Feature.STREAM_OPTIONS: r"stream_options",
    Feature.MAX_TOKENS: r"max_tokens\b.{0,200}max_completion_tokens",
    Feature.TEMPERATURE: r"temperature",
    Feature.CACHE_MARKERS: r"cache_control|prompt_cache_",
    Feature.THINKING_LEVELS: r"think value",
    Feature.SCHEMA: r"schema|grammar|response_?format|mime|\b(output_config|text)\.format|guided",
}
# Ollama and llama.cpp report a schema that they cannot compile as a server error.
_REJECTION_STATUSES = (400, 404, 422, 500, 501)
_MAX_REJECTED_SCHEMAS = 256


class FeatureNegotiator:
    """Remembers a rejection once the request has succeeded without the feature."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self.rejected_features: frozenset[Feature] = frozenset()
        self._endpoint, self._model = endpoint, model
        # A server that rejects one schema may accept the next.
        self._rejected_schemas: deque[int] = deque(maxlen=_MAX_REJECTED_SCHEMAS)

    def stream_completion(
        self,
        request: CompletionRequest,
        features: Set[Feature],
        send_request: Callable[[CompletionRequest], Iterator[StreamChunk]],
    ) -> Iterator[StreamChunk]:
        """Send `request` with those of `features` that the server accepts."""
        schema = request.prompt.schema
        schema_hash = 0 if schema is None else hash(json.dumps(dict(schema)))
        enabled = set(features - self.rejected_features)
        if schema is None or schema_hash in self._rejected_schemas:
            enabled.discard(Feature.SCHEMA)
        rejected: set[Feature] = set()
        while True:
            chunks = send_request(replace(request, features=frozenset(enabled - rejected)))
            try:
                first_chunk = next(chunks, StreamChunk())
                break
            except Exception as exception:
                if (feature := self._find_rejected_feature(exception, enabled - rejected)) is None:
                    raise
            logger.info("%s rejects %s; resending without it", self._endpoint.url, feature.value)
            rejected.add(feature)
        if Feature.SCHEMA in rejected:
            self._rejected_schemas.append(schema_hash)
        self.rejected_features |= rejected - {Feature.SCHEMA}
        yield first_chunk
        yield from chunks

    def _find_rejected_feature(self, exception: Exception, sent: Set[Feature]) -> Feature | None:
        error = next((e for e in iter_causes(exception) if isinstance(e, HTTPStatusError)), None)
        if error is None or error.status not in _REJECTION_STATUSES:
            return None
        classified = classify_error(error, self._endpoint, self._model)
        if isinstance(classified.error, ServerOverflowError):
            return None
        matches = (
            feature
            for feature, pattern in _REJECTION_PATTERNS.items()
            if feature in sent and re.search(pattern, error.normalized_body)
        )
        return next(matches, None)
