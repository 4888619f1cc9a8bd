"""`ToolContext`: the documents that one call may read, and what is missing from them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from leadline.core.document import Skipped
from leadline.core.model import TextCounter
from leadline.mcp_server.arguments import DEFAULT_BUDGET_TOKENS
from leadline.mcp_server.catalog import PENDING_KIND
from leadline.mcp_server.config import ServerConfig
from leadline.mcp_server.names import SourceNamer, SourceResolver, ToolError, quote_argument
from leadline.mcp_server.results import ResultBuilder, escape_line
from leadline.report.corpus import drop_exclusions, format_skipped
from leadline.retrieval import Corpus, CorpusSnapshot
from leadline.text.numerals import format_count

_MAX_LISTED_NAMES = 3
_MAX_SKIPPED_NOTES = 2
_UNINDEXED_KINDS = (PENDING_KIND, "unindexed")


@dataclass(frozen=True)
class ToolContext:
    """If `has_label_rules`, no file is named before its content has been checked for labels."""

    config: ServerConfig
    corpus: Corpus
    snapshot: CorpusSnapshot
    namer: SourceNamer
    counter: TextCounter
    has_label_rules: bool

    @cached_property
    def digests(self) -> dict[str, str]:
        return self.snapshot.get_digests()

    @cached_property
    def pending_sources(self) -> list[str]:
        return [item.source for item in self.snapshot.skipped if item.kind == PENDING_KIND]

    @cached_property
    def skipped(self) -> list[Skipped]:
        """The skipped files and pages that may be named."""
        hidden_kinds = _UNINDEXED_KINDS if self.has_label_rules else ()
        return [item for item in self.snapshot.skipped if item.kind not in hidden_kinds]

    @cached_property
    def listed_sources(self) -> dict[str, str]:
        """The `digests`, and "" for each unreadable file that may be named."""
        skipped = (item.source for item in self.skipped if item.kind != PENDING_KIND)
        return dict.fromkeys(skipped, "") | self.digests

    @cached_property
    def _resolver(self) -> SourceResolver:
        return SourceResolver(self.namer, list(self.digests))

    def get_name(self, source: str) -> str:
        return self.namer.get_name(source)

    def format_names(self, sources: Sequence[str]) -> str:
        names = ", ".join(map(self.get_name, sources[:_MAX_LISTED_NAMES]))
        other_count = len(sources) - _MAX_LISTED_NAMES
        return f"{names} and {other_count:,} more" if other_count > 0 else names

    def resolve_source(self, name: str) -> str:
        """Return the source of the one document `name`. Raise ToolError if there is none."""
        sources = self.resolve_sources([name])
        if len(sources) > 1:
            raise ToolError(
                f"source={quote_argument(name)} matches {self.format_names(sources)}. Pass one."
            )
        return sources[0]

    def resolve_sources(self, names: Sequence[str]) -> list[str]:
        """Return the sources of `names`, or all for []. Raise ToolError for an unknown name."""
        sources: dict[str, None] = {}
        for name in names:
            if not (matches := self._resolver.find_sources(name)):
                raise ToolError(self._describe_missing_source(name))
            sources |= dict.fromkeys(matches)
        return list(sources if names else self.digests)

    def create_builder(
        self, notes: Sequence[str], budget_tokens: int = DEFAULT_BUDGET_TOKENS
    ) -> ResultBuilder:
        """Start a result with `notes`, after the note on the files that are not indexed."""
        return ResultBuilder(self.counter, budget_tokens, [*self._list_index_notes(), *notes])

    def format_skipped(self, skipped: Sequence[Skipped]) -> list[str]:
        items = (item for item in skipped if item.kind != PENDING_KIND)
        return list(format_skipped([replace(x, source=self.get_name(x.source)) for x in items]))

    def list_skipped_notes(self, sources: Collection[str] | None = None) -> list[str]:
        """List the first pages of `sources` that have no text; for None, also whole files."""
        skipped = [
            item
            for item in drop_exclusions(self.skipped)
            if not item.is_note and (sources is None or item.source in sources)
        ]
        lines = self.format_skipped(skipped)
        if len(lines) > _MAX_SKIPPED_NOTES:
            count = format_count(len({item.source for item in skipped}), "file")
            return [f"All or part of {count} could not be read. list_documents names them."]
        return lines

    def _list_index_notes(self) -> list[str]:
        notes = []
        if pending := self.pending_sources:
            total = format_count(len(pending) + len(self.digests), "file")
            notes.append(
                f"Not indexed yet: {len(pending):,} of {total}, so this result may be incomplete "
                "or superseded. Call again later."
            )
            if not self.has_label_rules:  # Long names must not displace the note above.
                notes.append(f"Waiting for: {self.format_names(pending)}.")
        if any(item.kind == "unindexed" for item in self.snapshot.skipped):
            notes.append("The indexer failed. Ask the user to run `leadline index` on the files.")
        return notes

    def _describe_missing_source(self, name: str) -> str:
        """Describe a name alike whether its file is absent, outside the paths or not permitted."""
        skipped = {x.source: x for x in self.skipped if x.source not in self.digests}
        if matches := SourceResolver(self.namer, list(skipped)).find_sources(name):
            item = skipped[matches[0]]
            if item.kind == PENDING_KIND:
                return f"{self.get_name(item.source)} is not indexed yet. Call again later."
            if lines := self.format_skipped(drop_exclusions([item])):
                return escape_line(lines[0])
        return " ".join(
            [
                f"No served document is named {quote_argument(name)}."
                + self._resolver.format_suggestions(name),
                "Call list_documents for the names.",
                *self._list_index_notes(),
            ]
        )
