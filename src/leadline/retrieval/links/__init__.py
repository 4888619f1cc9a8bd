"""Find a document's cross-references and defined terms."""

from leadline.core.document import Document
from leadline.retrieval.links.types import Definition, Glossary, Links, Reference, ReferenceKind

__all__ = ["Definition", "Glossary", "Links", "Reference", "ReferenceKind", "find_links"]


def find_links(document: Document) -> Links:
    """Find every cross-reference and definition in a document.

    Args:
        document: A document with its layout. References are resolved against its sections.

    Returns:
        The references, definitions, changes and general overrides, each sorted by start offset.
    """
    # These modules compile many patterns, which a search of an existing index does not need.
    from leadline.retrieval.links.changes import find_changes
    from leadline.retrieval.links.definitions import find_definitions
    from leadline.retrieval.links.references import find_references
    from leadline.retrieval.links.sections import SectionIndex

    outline = SectionIndex(document)
    references = find_references(outline) if outline.sections else ()
    definitions = find_definitions(outline, references)
    return Links(references, definitions, *find_changes(outline, references, definitions))
