"""Read plain text and source code. The text is unchanged; definitions in code are headings."""

import re

from leadline.documents.readers.base import Heading, InputFile, ParsedContent


def read_plain_text(file: InputFile) -> ParsedContent:
    return ParsedContent(file.decode_text(), has_file_lines=True)


_DEFINITION = re.compile(
    r"""\n(?P<indent>[ \t]{0,16}+)
    (?:(?:export|default|async|public|private|protected|internal|static|final|abstract|sealed
        |data|unsafe|override|pub(?:\(\w+\))?)[ ]){0,4}
    (?:def|class|function\*?|func(?:[ ]\([^()\n]*\))?|fn|fun|struct|enum|interface|trait|module)
    [ ](?:self\.)?(?P<name>[\w$]++)(?=[ ]?[(:{<\[\n]|[ ](?:extends|implements)\b)""",
    re.X,
)


def read_source_code(file: InputFile) -> ParsedContent:
    text = file.decode_text()
    headings = [
        Heading(match.start(), len(match["indent"].expandtabs(4)) + 1, match["name"])
        for match in _DEFINITION.finditer("\n" + text)
    ]
    return ParsedContent(text, headings, is_prose=False, has_file_lines=True)
