"""Read the XML parts of a ZIP package (DOCX, XLSX, PPTX, ODS, EPUB) within the size limits."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from leadline.documents import limits
from leadline.documents.readers.base import (
    DocumentParseError,
    build_corruption_error,
    build_nesting_error,
    check_markup_size,
)

_CHUNK_BYTES = 16_384
_UNPACKING_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, LookupError),
    *(NotImplementedError, OSError, ValueError),
)


class Relationship(NamedTuple):
    """`kind` is the last word of the relationship's type, such as "footnotes"."""

    kind: str
    part: str


class ZipPackage:
    def __init__(self, data: bytes) -> None:
        with translate_errors():
            self._zip = zipfile.ZipFile(io.BytesIO(data))
        self._members = {
            member.filename.replace("\\", "/").lower(): member for member in self._zip.infolist()
        }
        self._unpacked_bytes = 0
        self._local_names = _LocalNames()

    @property
    def names(self) -> list[str]:
        """The part names in lowercase, since Office treats them as case-insensitive."""
        return list(self._members)

    @property
    def declared_bytes(self) -> int:
        return sum(member.file_size for member in self._members.values())

    def __contains__(self, part: str) -> bool:
        return part.lower() in self._members

    def reserve_part(self, part: str) -> int:
        """Count `part` against the limit and return its size, which zipfile never exceeds."""
        if part not in self:
            raise build_corruption_error(f"{part!r} is missing")
        member = self._members[part.lower()]
        if member.flag_bits & 1:
            raise DocumentParseError("is encrypted. Save an unprotected copy.", kind="encrypted")
        self._unpacked_bytes += member.file_size
        if self._unpacked_bytes > limits.MAX_UNPACKED_BYTES:
            limit_mb = limits.MAX_UNPACKED_BYTES // limits.MEGABYTE
            raise DocumentParseError(f"unpacks to more than the limit of {limit_mb} MB. Split it.")
        return member.file_size

    def read(self, part: str) -> bytes:
        check_markup_size(self.reserve_part(part))
        return b"".join(self._iter_chunks(part))

    def iter_elements(self, part: str, *tags: str) -> Iterator[Element]:
        """Stream a large `part`: yield each element with one of `tags`, then clear it."""
        self.reserve_part(part)
        parser: Any = ElementTree.XMLPullParser(["end"])
        endings = tuple(f"}}{tag}" for tag in tags)
        with translate_errors():
            for chunk in self._iter_chunks(part):
                parser.feed(_reject_entities(chunk))
                for _, element in parser.read_events():
                    if element.tag.endswith(endings):
                        yield element
                        element.clear()
            parser.close()

    def parse_xml(self, part: str | None) -> Element:
        """Parse `part` into a tree, which is empty for None.

        Tags and attributes lose their namespaces, which differ between Strict and Transitional.
        """
        if part is None:
            return Element("")
        data = _reject_entities(self.read(part))
        with translate_errors():
            root = ElementTree.fromstring(data)
        level = [root]
        for _ in range(limits.MAX_NESTING):
            for element in level:
                element.tag = self._local_names[element.tag]
                if attributes := element.items():
                    element.attrib = {self._local_names[name]: value for name, value in attributes}
            level = [child for element in level for child in element]
            if not level:
                return root
        raise build_nesting_error(limits.MAX_NESTING)

    def read_relationships(self, part: str) -> dict[str, Relationship]:
        """Return the parts that `part` refers to, by relationship id. "" is the package itself."""
        directory, name = posixpath.split(part)
        listing = posixpath.join(directory, "_rels", f"{name}.rels")
        return {
            relationship.get("Id", ""): Relationship(
                relationship.get("Type", "").rpartition("/")[2],
                resolve_part_path(part, relationship.get("Target", "")),
            )
            for relationship in self.parse_xml(listing if listing in self else None)
            if relationship.get("TargetMode") != "External"
        }

    def find_related_part(self, relationships: dict[str, Relationship], kind: str) -> str | None:
        parts = (x.part for x in relationships.values() if x.kind == kind and x.part in self)
        return next(parts, None)

    def parse_related_part(self, relationships: dict[str, Relationship], kind: str) -> Element:
        """Parse the first related part of `kind`. The tree is empty if there is none."""
        return self.parse_xml(self.find_related_part(relationships, kind))

    def find_main_part(self, default_name: str) -> str:
        return self.find_related_part(self.read_relationships(""), "officeDocument") or default_name

    def _iter_chunks(self, part: str) -> Iterator[bytes]:
        with translate_errors(), self._zip.open(self._members[part.lower()]) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk


def resolve_part_path(part: str, target: str) -> str:
    path = posixpath.join("/", posixpath.dirname(part), unquote(target.partition("#")[0]))
    return posixpath.normpath(path).lstrip("/")


def get_val(element: Element | None, path: str, default: str = "") -> str:
    """Return the `val` attribute of the child at `path`, where Office stores most settings."""
    child = None if element is None else element.find(path)
    return default if child is None else child.get("val", default)


class _LocalNames(dict[str, str]):
    def __missing__(self, name: str) -> str:
        namespace, _, local = name.rpartition("}")
        # A slide has both `id` and `r:id`.
        is_link = namespace.endswith("/relationships") and "package" not in namespace
        self[name] = f"r:{local}" if is_link else local
        return self[name]


def _reject_entities(xml: bytes) -> bytes:
    if b"<!ENTITY" in xml:
        raise DocumentParseError("declares XML entities, which expand unboundedly. Save it again.")
    return xml


@contextmanager
def translate_errors(*other_errors: type[Exception]) -> Iterator[None]:
    """Translate the errors of zipfile and ElementTree to DocumentParseError."""
    try:
        yield
    except ElementTree.ParseError as error:
        raise build_corruption_error(f"invalid XML: {error}") from error
    except _UNPACKING_ERRORS + other_errors as error:
        raise build_corruption_error("invalid ZIP data") from error
