"""Write Office Math (OMML) and MathML equations in linear notation: "x=(-b±√(b^2-4ac))/(2a)"."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element

from leadline.documents.readers.archive import get_val


class _Term(NamedTuple):
    """A part of an equation. `kind` determines how it is separated from adjacent operands."""

    text: str
    kind: Literal["plain", "script", "fraction", "function"] = "plain"


_ATOM = re.compile(r"\d++(?:[.,]\d++)*+|.|", re.S)
_SCRIPT_ATOM = re.compile(r"[-−+]?(?:\d++(?:\.\d++)?|.)|[^\W\d_]++")
_BASE_ATOM = re.compile(r"[\w.,\u0300-\u036f\u20d0-\u20ff]*+|.")
_MATH_ALPHANUMERIC = re.compile("[\U0001d400-\U0001d7ff\u210e]")
# Function application, and invisible times, separator and plus.
_INVISIBLE_OPERATORS = str.maketrans("\u2061\u2062\u2063\u2064", "  , ")
_COMBINING_ACCENTS = dict(
    zip("^ˆ¯‾―~˜˙¨→", "\u0302\u0302\u0305\u0305\u0305\u0303\u0303\u0307\u0308\u20d7", strict=True)
)
_ROOT_SIGNS = {"": "√", "2": "√", "3": "∛", "4": "∜"}
# The elements whose children are positional arguments.
_MATHML_SCHEMATA = (
    *("mfrac", "mroot", "mfenced", "mtable", "mtr", "mlabeledtr", "mmultiscripts"),
    *("msub", "msup", "msubsup", "munder", "mover", "munderover"),
)
_OPENING_BRACKETS, _CLOSING_BRACKETS = "([{", ")]}"


def _join_terms(terms: Iterable[_Term]) -> str:
    """Concatenate `terms`, so that no exponent or denominator absorbs the operand after it."""
    parts: list[str] = []
    previous_kind = "plain"
    for text, kind in terms:
        if not text:
            continue
        if parts:
            is_operand = text[0].isalnum() or text[0] in "([√∛∜∑∏∫"
            if previous_kind == "fraction" and is_operand:
                parts[-1] = f"({parts[-1]})"
            elif (previous_kind == "script" and is_operand) or (
                kind in ("fraction", "function")
                and (parts[-1][-1].isalnum() or parts[-1][-1] == ")")
            ):
                parts.append(" ")
        parts.append(text)
        previous_kind = kind
    return "".join(parts).strip()


def _is_bracketed(text: str) -> bool:
    depth = 0
    for index, character in enumerate(text):
        depth += (character in _OPENING_BRACKETS) - (character in _CLOSING_BRACKETS)
        if depth <= 0:
            return 0 < index == len(text) - 1
    return False


def _parenthesize(text: str, atom: re.Pattern[str] = _ATOM) -> str:
    return text if atom.fullmatch(text) or _is_bracketed(text) else f"({text})"


def _format_fraction(numerator: str, denominator: str, *, has_bar: bool = True) -> _Term:
    if not has_bar:
        return _Term(f"{numerator}; {denominator}")
    return _Term(f"{_parenthesize(numerator)}/{_parenthesize(denominator)}", "fraction")


def _format_root(radicand: str, degree: str = "") -> _Term:
    if degree in _ROOT_SIGNS:
        return _Term(f"{_ROOT_SIGNS[degree]}({radicand})")
    return _Term(f"({radicand})^(1/{_parenthesize(degree)})", "script")


def _format_scripts(base: str, subscript: str = "", superscript: str = "") -> _Term:
    text = _parenthesize(base, _BASE_ATOM)
    if subscript:
        text += f"_{_parenthesize(subscript, _SCRIPT_ATOM)}"
    if superscript.strip("′″'"):
        superscript = f"^{_parenthesize(superscript, _SCRIPT_ATOM)}"
    return _Term(text + superscript, "script")


def _format_accent(base: str, accent: str) -> _Term:
    accent = _COMBINING_ACCENTS.get(accent, accent)
    if len(accent) == 1 and unicodedata.combining(accent):
        return _Term(_parenthesize(base) + accent)
    return _format_scripts(base, superscript=accent)


def _normalize_equation(text: str) -> str:
    """Replace styled letters, which PowerPoint stores, by the plain ones that a query has."""
    text = _MATH_ALPHANUMERIC.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return " ".join(text.translate(_INVISIBLE_OPERATORS).split())


def format_omml(equation: Element, read_run: Callable[[Element], str]) -> str:
    """Format an `oMath` element. `read_run` returns the current text of a run or tracked change."""

    def format_children(parent: Element | None) -> str:
        return "" if parent is None else _join_terms(map(format_element, parent))

    def format_element(element: Element) -> _Term:
        tag = element.tag
        if tag in ("r", "del", "moveFrom"):
            return _Term(read_run(element))
        if tag.endswith("Pr"):
            return _Term("")
        if element.find(f"{tag}Pr/ctrlPr/del") is not None:
            return _Term(format_children(element))
        return _format_omml_object(element, format_children)

    return _normalize_equation(format_children(equation))


def _format_omml_object(
    element: Element, format_children: Callable[[Element | None], str]
) -> _Term:
    def format_argument(name: str) -> str:
        return format_children(element.find(name))

    def get_property(name: str, default: str = "") -> str:
        return get_val(element, f"{element.tag}Pr/{name}", default)

    match element.tag:
        case "f":
            has_bar = get_property("type") != "noBar"
            return _format_fraction(format_argument("num"), format_argument("den"), has_bar=has_bar)
        case "rad":
            return _format_root(format_argument("e"), format_argument("deg"))
        case "sSup" | "sSub" | "sSubSup":
            return _format_scripts(*map(format_argument, ("e", "sub", "sup")))
        case "sPre":
            scripts = _format_scripts("", format_argument("sub"), format_argument("sup"))
            return _Term(f" {scripts.text} {format_argument('e')}")
        case "limLow":
            return _format_scripts(format_argument("e"), subscript=format_argument("lim"))
        case "limUpp":
            return _format_scripts(format_argument("e"), superscript=format_argument("lim"))
        case "nary":
            sign = _format_scripts(get_property("chr", "∫"), *map(format_argument, ("sub", "sup")))
            return _Term(f"{sign.text} {format_argument('e')}", "script")
        case "d":
            items = get_property("sepChr", "|").join(map(format_children, element.iterfind("e")))
            return _Term(get_property("begChr", "(") + items + get_property("endChr", ")"))
        case "func":
            argument = format_argument("e")
            argument = argument if _is_bracketed(argument) else f"({argument})"
            return _Term(format_argument("fName") + argument, "function")
        case "acc" | "bar":
            default_accent = "^" if element.tag == "acc" else "¯"
            return _format_accent(format_argument("e"), get_property("chr", default_accent))
        case "m":
            rows = (
                ", ".join(map(format_children, x.iterfind("e"))) for x in element.iterfind("mr")
            )
            return _Term("; ".join(rows))
        case "eqArr":
            return _Term("; ".join(map(format_children, element.iterfind("e"))).replace("&", ""))
        case "phant" if get_property("show") in ("0", "off", "false"):
            return _Term("")
    return _Term(format_children(element))


def format_mathml(equation: Element) -> str:
    """Format a `math` element of Presentation MathML whose tags have no namespace."""
    return _normalize_equation(_format_mathml_element(equation).text)


def _format_mathml_element(element: Element) -> _Term:
    tag = element.tag
    if tag in ("annotation", "annotation-xml", "mphantom"):
        return _Term("")
    if not len(element):
        text = (element.text or "").strip()
        is_word = tag in ("mtext", "mspace") or (tag == "mi" and len(text) > 1)
        return _Term(f" {text}" if tag == "mtext" else text, "script" if is_word else "plain")
    if tag not in _MATHML_SCHEMATA:
        text = _join_terms(_iter_mathml_terms(element))
        return _format_root(text) if tag == "msqrt" else _Term(text)
    terms = [_format_mathml_element(child) for child in element]
    texts = [term.text.strip() for term in terms]
    match tag, texts:
        case "mfrac", [numerator, denominator]:
            has_bar = not re.fullmatch(r"0[a-z]*", element.get("linethickness", ""))
            return _format_fraction(numerator, denominator, has_bar=has_bar)
        case "mroot", [radicand, degree]:
            return _format_root(radicand, degree)
        case "msup", [base, superscript]:
            return _format_scripts(base, superscript=superscript)
        case "mover", [base, accent]:
            return _format_accent(base, accent)
        case (("msub" | "munder" | "msubsup" | "munderover"), [_, _] | [_, _, _]):
            return _format_scripts(*texts)
        case "mfenced", _:
            items = element.get("separators", ",").strip()[:1].join(texts)
            return _Term(element.get("open", "(") + items + element.get("close", ")"))
        case (("mtable" | "mtr" | "mlabeledtr" | "mmultiscripts"), _):
            return _Term(("; " if tag == "mtable" else ", ").join(filter(None, texts)))
    return _Term(_join_terms(terms))


def _iter_mathml_terms(parent: Element) -> Iterator[_Term]:
    """Yield the terms in `parent`, including those of its groups, which have no visible edges."""
    for child in parent:
        if child.tag in ("mrow", "mstyle", "mpadded") and len(child):
            yield from _iter_mathml_terms(child)
        else:
            yield _format_mathml_element(child)
