"""`list_documents` and `get_outline`."""

from collections.abc import Sequence
from itertools import groupby

from leadline.core.document import Document, Section
from leadline.mcp_server.arguments import DEFAULT_BUDGET_TOKENS, ListArguments, OutlineArguments
from leadline.mcp_server.context import ToolContext
from leadline.mcp_server.results import Block, ResultPage, escape_line, paginate_items
from leadline.mcp_server.sections import find_section, format_position, format_section_name
from leadline.report.corpus import drop_exclusions, format_exclusions
from leadline.retrieval.descriptors.types import DocumentDescriptor
from leadline.text.numerals import format_count

_CHARS_PER_TOKEN = 4
# An outline shows as many levels as are likely to fit one result.
_MAX_OUTLINE_LINES = DEFAULT_BUDGET_TOKENS // 27
_MIN_MERGED_SECTIONS = 6
_MAX_TITLE_CHARS = 100
_MAX_PARTIES = 4


def list_documents(context: ToolContext, arguments: ListArguments) -> ResultPage:
    files = context.snapshot.files
    lines = [
        f"{context.get_name(file.source)}: {_format_descriptor(file.descriptor)}".removesuffix(": ")
        for file in files
    ]
    lines += map(escape_line, context.format_skipped(drop_exclusions(context.skipped)))
    notes = [f"{format_count(len(files), 'document')}."]
    if exclusions := format_exclusions(context.skipped):
        notes.append(f"Excluded: {exclusions}.")
    blocks = [Block(None, line) for line in lines]
    return paginate_items(
        context, blocks, _wrap_block, notes=notes, noun="entries", sources=context.listed_sources
    )


def _wrap_block(context: ToolContext, block: Block) -> list[Block]:
    return [block]


def _format_descriptor(item: DocumentDescriptor) -> str:
    quarter = f"Q{item.fiscal_quarter} " if item.fiscal_quarter else ""
    parts = (
        item.title and f'"{escape_line(item.title, _MAX_TITLE_CHARS)}"',
        item.kind,
        item.status,
        " / ".join(party.name for party in item.parties[:_MAX_PARTIES]),
        f"{quarter}fiscal {item.fiscal_year}" if item.fiscal_year else item.date,
        item.page_count and format_count(item.page_count, "page"),
    )
    return escape_line("; ".join(str(part) for part in parts if part))


def get_outline(context: ToolContext, arguments: OutlineArguments) -> ResultPage:
    document = context.snapshot.get_document(context.resolve_source(arguments.source))
    sections, name = document.layout.sections, context.get_name(document.source)
    root_index = find_section(document, arguments.section) if arguments.section else None
    depths = _compute_depths(sections, root_index)
    # The level below a single root is shown at any size.
    max_depth = int(sum(depth == 0 for depth in depths.values()) == 1)
    while max_depth < max(depths.values(), default=0):
        if len(_group_sections(sections, depths, max_depth + 1)) > _MAX_OUTLINE_LINES:
            break
        max_depth += 1
    groups = _group_sections(sections, depths, max_depth)
    blocks = [
        Block(name, "  " * depths[group[0]] + _format_group(document, group)) for group in groups
    ]
    notes = [_describe_document(context, document)]
    if family := [s for s in context.snapshot.get_family(document.source) if s != document.source]:
        notes.append(f"Related agreement, amendments or versions: {context.format_names(family)}.")
    if not sections:
        notes.append("It has no headings. Use search_documents, or read_document without section.")
    elif hidden_count := len(depths) - sum(map(len, groups)):
        notes.append(f"{hidden_count:,} deeper sections are not shown. Pass section to see some.")
    return paginate_items(
        context, blocks, _wrap_block, notes=notes, noun="sections", sources=[document.source]
    )


def _compute_depths(sections: Sequence[Section], root_index: int | None) -> dict[int, int]:
    """Return the depth by index of the section `root_index` and all below it; None is all."""
    depths: dict[int, int] = {}
    for index, section in enumerate(sections):
        if section.parent is not None and section.parent in depths:
            depths[index] = depths[section.parent] + 1
        elif root_index in (None, index):
            depths[index] = 0
    return depths


def _describe_document(context: ToolContext, document: Document) -> str:
    descriptor = _format_descriptor(context.snapshot.get_descriptor(document.source))
    size = f"about {len(document.text) // _CHARS_PER_TOKEN + 1:,} tokens"
    return f"{context.get_name(document.source)}: {'; '.join(filter(None, (descriptor, size)))}."


def _group_sections(
    sections: Sequence[Section], depths: dict[int, int], max_depth: int
) -> list[list[int]]:
    """Return the sections of each line. A long run of untitled siblings shares one line."""
    groups: list[list[int]] = []
    visible = (index for index, depth in depths.items() if depth <= max_depth)
    for (_, has_title), run in groupby(visible, lambda i: (depths[i], bool(sections[i].title))):
        indexes = list(run)
        is_merged = not has_title and len(indexes) >= _MIN_MERGED_SECTIONS
        groups += [indexes] if is_merged else [[index] for index in indexes]
    return groups


def _format_group(document: Document, indexes: Sequence[int]) -> str:
    first, last = document.layout.sections[indexes[0]], document.layout.sections[indexes[-1]]
    names = " to ".join(map(format_section_name, [first] if first is last else [first, last]))
    tokens = (last.end - first.start) // _CHARS_PER_TOKEN + 1
    details = ", ".join(filter(None, (format_position(document, first), f"~{tokens} tokens")))
    return f"{names} ({details})"
