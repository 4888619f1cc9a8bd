"""The arguments of each tool. A class's docstring is the description that the agent reads."""

import inspect
import re
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta

from leadline.mcp_server.names import ToolError

DEFAULT_BUDGET_TOKENS = 4000
MIN_BUDGET_TOKENS = 500
MAX_BUDGET_TOKENS = 8000
MAX_VERIFIED_CHARS = 6000

Source = Annotated[str, Meta(min_length=1, description="A document's name, as results show it.")]
Sources = Annotated[
    list[str], Meta(max_length=1000, description="Names of documents or directories. Default: all.")
]
Section = Annotated[
    str, Meta(max_length=300, description='A number or title: "Article 17", "9.3", "Risk Factors".')
]
Cursor = Annotated[str, Meta(description="Continues the result that ended with this cursor.")]
Budget = Annotated[
    int, Meta(ge=MIN_BUDGET_TOKENS, le=MAX_BUDGET_TOKENS, description="Maximum size of the result.")
]


class ToolArguments(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    tool_name: ClassVar[str]

    cursor: Cursor = ""


class ListArguments(ToolArguments, frozen=True):
    """List the documents with title, kind, parties, date and page count, and the files that could
    not be read. Use it to see what is available. To answer a question, call search_documents
    directly."""

    tool_name = "list_documents"


class OutlineArguments(ToolArguments, frozen=True):
    """Show the sections of one document, with their pages and sizes. Use it to choose what to
    read with read_document, or to plan a summary. Pass section to see the levels below one."""

    tool_name = "get_outline"

    source: Source
    section: Section = ""


class SearchArguments(ToolArguments, frozen=True):
    """Find the passages that answer a question, best first, with file, page and section. Start
    here. Ask one question in plain words; a company, party, year or file in it selects those
    documents. Results include the definitions, table headers and amendments that a passage needs,
    and mark superseded text. For one fact, budget_tokens=1000 is usually enough."""

    tool_name = "search_documents"

    query: Annotated[
        str, Meta(min_length=1, max_length=2000, description="A question. No search syntax.")
    ]
    budget_tokens: Budget = DEFAULT_BUDGET_TOKENS
    sources: Sources = []


class ReadArguments(ToolArguments, frozen=True):
    """Read one section, page range or line range of a document in order, with superseded text
    marked. Use it for the text around a search result, or for a section from get_outline. Without
    a range it reads from the start, which is a costly way to find a fact."""

    tool_name = "read_document"

    source: Source
    section: Section = ""
    pages: Annotated[str, Meta(description='Physical pages: "12" or "12-15".')] = ""
    lines: Annotated[str, Meta(description='Lines of a text file: "40-90".')] = ""
    budget_tokens: Budget = DEFAULT_BUDGET_TOKENS


class FindArguments(ToolArguments, frozen=True):
    """Count and list every occurrence of an exact word, phrase, number or identifier, each with
    its context and location. It ignores case and line breaks, and has no wildcards. Use it when
    you need all occurrences, or to show that there is none. For a topic, use search_documents."""

    tool_name = "find_text"

    text: Annotated[str, Meta(min_length=1, max_length=500, description="The literal text.")]
    sources: Sources = []


class VerifyArguments(ToolArguments, frozen=True):
    """Check each claim of a text against the documents: supported, contradicted, superseded (an
    amendment or another clause overrides it) or unverified, with the quote. Use it on your answer
    before you give it. Write full sentences that name the company and period. A claim that is
    unverified may still be true."""

    tool_name = "verify_claims"

    text: Annotated[
        str, Meta(min_length=1, max_length=MAX_VERIFIED_CHARS, description="The claims to check.")
    ]
    question: Annotated[
        str, Meta(max_length=2000, description="The question that the text answers, if any.")
    ] = ""


ARGUMENT_TYPES = {cls.tool_name: cls for cls in ToolArguments.__subclasses__()}


def describe_tool(name: str) -> tuple[str, dict[str, Any]]:
    """Return the description and the JSON Schema of the tool `name`."""
    cls = ARGUMENT_TYPES[name]
    schema = msgspec.json.schema_components([cls])[1][cls.__name__]
    for key in ("title", "description"):
        schema.pop(key, None)
    for item in schema["properties"].values():
        if not item.get("default"):
            item.pop("default", None)
    return " ".join(inspect.cleandoc(cls.__doc__ or "").split()), schema


def parse_arguments(name: str, arguments: dict[str, Any]) -> ToolArguments:
    """Validate the `arguments` of the tool `name`. Raise ToolError if they are invalid."""
    if (cls := ARGUMENT_TYPES.get(name)) is None:
        raise ToolError(f"Unknown tool. Call one of: {', '.join(ARGUMENT_TYPES)}.")
    # Models often send null for an omitted argument, one name for a list, or a page as a number.
    values = {key: value for key, value in arguments.items() if value is not None}
    if isinstance(values.get("sources"), str):
        values["sources"] = [values["sources"]]
    for key in values.keys() & {"section", "pages", "lines"}:
        if type(values[key]) is int:
            values[key] = str(values[key])
    try:
        return msgspec.convert(values, cls, strict=False)
    except msgspec.ValidationError as error:
        problem = re.sub(r"^(.*) - at `\$\.(\w+).*", r"\2: \1", str(error)[:300])
        fields = ", ".join(field.name for field in msgspec.structs.fields(cls))
        raise ToolError(
            f"Invalid arguments ({problem}). Correct them and call again. {name} takes: {fields}."
        ) from error
