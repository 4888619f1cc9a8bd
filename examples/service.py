"""A web service with streaming, access labels and a schema. docs/services.md explains it."""

import json
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import APIKeyHeader

import leadline


@dataclass
class Terms:
    notice_period: str | None
    governing_law: str | None


def create_app(
    corpus: leadline.Corpus, model: leadline.Model, labels_by_key: Mapping[str, list[str]]
) -> FastAPI:
    app = FastAPI()

    def get_labels(key: Annotated[str, Depends(APIKeyHeader(name="X-API-Key"))]) -> list[str]:
        """Take the labels from the caller's identity, never from the request's own words."""
        if key not in labels_by_key:
            raise HTTPException(403)
        return labels_by_key[key]

    @app.get("/answer")
    async def stream_answer(
        question: str, labels: Annotated[list[str], Depends(get_labels)]
    ) -> StreamingResponse:
        async def iter_lines() -> AsyncIterator[str]:
            try:
                async for event in leadline.stream_answer(question, corpus, model, labels=labels):
                    match event:
                        case leadline.TextEvent(text):
                            yield json.dumps({"text": text}) + "\n"
                        case leadline.AnswerEvent(answer):
                            yield json.dumps({"answer": answer.to_json()}) + "\n"
            except leadline.LeadlineError as error:
                yield json.dumps({"error": error.kind}) + "\n"

        return StreamingResponse(iter_lines(), media_type="application/x-ndjson")

    @app.get("/terms")
    async def get_terms(party: str, labels: Annotated[list[str], Depends(get_labels)]) -> Any:
        question = f"What are the terms of the {party} agreement?"
        answer = await leadline.ask_async(question, corpus, model, schema=Terms, labels=labels)
        return {"terms": answer.value, "supported": answer.supported}

    @app.exception_handler(leadline.LeadlineError)
    def report_error(_: Any, error: leadline.LeadlineError) -> JSONResponse:
        status_code = 400 if isinstance(error, leadline.InputError) else 502
        return JSONResponse({"error": error.kind}, status_code)

    return app
