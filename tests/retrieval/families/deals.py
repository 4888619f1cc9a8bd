"""A generated agreement and its amendments."""

from tests.retrieval.texts import write_file

BUYER, SELLER = "Norhaven Mills Ltd", "Pelmore Freight LLC"
CLAUSES = {
    "1.1": '"Territory" means Norway and Sweden.',
    "1.2": '"Working Day" means a day on which banks in Oslo are open.',
    "2.1": "Delivery. Seller shall deliver each order within 14 days after accepting it.",
    "2.2": "Exclusivity. Seller shall not supply any competitor of Buyer in the Territory.",
    "2.3": "Packing. Seller shall pack and label all goods at its own cost.",
    "3.1": "Price. The price is $40 per crate. Seller shall state taxes separately.",
    "3.2": "Payment. Buyer shall pay each invoice within 45 days of receipt.",
    "3.3": "Interest. Late payments bear interest at 8% per year.",
    "4.1": "Term. This Agreement expires on June 30, 2027.",
    "4.2": "Termination. Either party may terminate this Agreement on 90 days' written notice.",
    "4.3": "Records. Seller shall (a) keep shipping records for 5 years, and (b) allow one audit.",
    "5.1": "Liability. The total liability of Seller is limited to $500,000.",
    "5.2": "Insurance. Seller shall maintain cargo insurance of at least $2,000,000.",
    "5.3": "Governing Law. This Agreement is governed by the laws of Denmark.",
}
_HEADINGS = ("DEFINITIONS", "SUPPLY", "CHARGES", "DURATION", "RISK", "OTHER TERMS")
_SIGNATURES = "IN WITNESS WHEREOF the parties have signed.\n\nBy: /s/ A. Berg\n\nBy: /s/ C. Dahl\n"


def build_agreement(
    changes=None, *, seller=SELLER, title="Supply Agreement", date="March 1, 2022", is_draft=False
):
    """Build an agreement whose clauses are `CLAUSES`, updated with `changes`."""
    clauses = CLAUSES | (changes or {})
    parts = [
        title.upper(),
        f'This {title} is made as of {date} between {BUYER} ("Buyer") and {seller} ("Seller").',
    ]
    for number, text in clauses.items():
        if number.endswith(".1"):
            parts.append(f"{number[0]}. {_HEADINGS[int(number[0]) - 1]}")
        parts.append(f"{number} {text}")
    return _join_parts(parts, is_draft)


def build_amendment(number, *directives, parent="Supply Agreement dated March 1, 2022", **options):
    parts = [
        f"AMENDMENT NO. {number}",
        f"This Amendment is made as of May 1, {2022 + number} between {BUYER} and "
        f"{options.get('seller', SELLER)} and amends the {parent}.",
        *(f"{index}. {text}" for index, text in enumerate(directives, 1)),
        f"{len(directives) + 1}. All other terms remain in full force and effect.",
    ]
    return _join_parts(parts, options.get("is_draft"))


def _join_parts(parts, is_draft):
    return "\n\n".join(["DRAFT", *parts] if is_draft else [*parts, _SIGNATURES])


def write_files(directory, **texts):
    """Write each of `texts` as NAME.txt, and return `directory`."""
    for name, text in texts.items():
        write_file(directory / f"{name}.txt", text)
    return directory


def find_span(path, text):
    """Return the source, start and end of `text` in the file at `path`."""
    start = path.read_text().index(text)
    return str(path), start, start + len(text)
