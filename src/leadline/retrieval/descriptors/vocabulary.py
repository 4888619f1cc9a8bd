"""The closed word lists of legal forms, contract roles and document kinds, in lowercase."""

import re
import unicodedata

from leadline.retrieval.descriptors.types import DocumentKind

_MAX_LABEL_CHARS = 4
_NAME_WORD = re.compile(r"[^\W_]+")
_DOTTED_INITIALS = re.compile(r"(?<=\b[^\W\d_])\.(?=[^\W\d_]\b)")


def parse_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


LEGAL_FORMS = parse_word_set(
    "inc incorporated corp corporation co company llc llp lp ltd limited plc pllc pty pte gmbh ag "
    "kg se sa sas sarl srl spa sl bv nv ab oy oyj aps asa kk na cooperative"
)
ROLES = parse_word_set(
    "administrator adviser advisor affiliate agency agent applicant assignee assignor author bank "
    "beneficiary borrower broker buyer carrier ceo cfo client company consultant contractor "
    "controller corporation counterparty creditor custodian customer dealer debtor developer "
    "director discloser distributor employee employer executive franchisee franchisor fund "
    "government grantee grantor guarantor holder host insured insurer investor issuer landlord "
    "lender lessee lessor licensee licensor manager manufacturer member operator owner parent "
    "partner party processor producer professional provider publisher purchaser recipient "
    "registrant representative reseller seller servicer shareholder shipper sponsor subcontractor "
    "subscriber subsidiary supplier target tenant trust trustee underwriter user vendor "
    "arbeitgeber arbeitnehmer auftraggeber auftragnehmer kaufer kunde lieferant mieter "
    "vermieter verkaufer acheteur bailleur fournisseur locataire prestataire vendeur "
    "arrendador arrendatario cliente comprador proveedor vendedor"
)
_KIND_WORDS = {
    DocumentKind.AMENDMENT: "amendment addendum modification variation supplement rider "
    "nachtrag avenant änderungsvereinbarung adenda",
    DocumentKind.SCHEDULE: "schedule annex appendix attachment exhibit sow anlage anhang annexe "
    "anexo",
    DocumentKind.AGREEMENT: "agreement contract lease sublease licence license deed indenture msa "
    "nda dpa sla mou vertrag vereinbarung contrat contrato acuerdo contratto overeenkomst",
    DocumentKind.REPORT: "report filing 10k 10q 20f geschäftsbericht jahresbericht",
    DocumentKind.POLICY: "policy handbook manual guidelines",
    DocumentKind.INVOICE: "invoice rechnung facture factura",
    DocumentKind.MINUTES: "minutes notes transcript protokoll",
    DocumentKind.MESSAGE: "letter email memo memorandum",
}
_KINDS_BY_WORD = {word: kind for kind, words in _KIND_WORDS.items() for word in words.split()}
_KINDS_BY_PHRASE = {
    "side letter": DocumentKind.AMENDMENT,
    "change order": DocumentKind.AMENDMENT,
    **{
        f"{instrument} of {noun}": DocumentKind.AMENDMENT
        for instrument in ("memorandum", "agreement", "deed", "letter", "schedule")
        for noun in ("changes", "alterations", "revisions")
    },
    "lease extension": DocumentKind.AMENDMENT,
    "extension agreement": DocumentKind.AMENDMENT,
    "contract extension": DocumentKind.AMENDMENT,
    "statement of work": DocumentKind.SCHEDULE,
    "order form": DocumentKind.SCHEDULE,
    "terms and conditions": DocumentKind.AGREEMENT,
    "terms of service": DocumentKind.AGREEMENT,
    "memorandum of understanding": DocumentKind.AGREEMENT,
    "financial statements": DocumentKind.REPORT,
    "10 k": DocumentKind.REPORT,
    "10 q": DocumentKind.REPORT,
    "20 f": DocumentKind.REPORT,
}


def split_name_words(name: str) -> list[str]:
    """Split `name` into lowercase words without accents. "L.L.C." is one word."""
    name = _DOTTED_INITIALS.sub("", name) if "." in name else name
    if not name.isascii():
        decomposed = unicodedata.normalize("NFKD", name)
        name = "".join(char for char in decomposed if not unicodedata.combining(char))
    return _NAME_WORD.findall(name.casefold())


def split_core_words(name: str) -> list[str]:
    """Return the words of `name` without a leading article and its legal form."""
    words = split_name_words(name)
    while words[1:] and words[-1] in LEGAL_FORMS:
        words.pop()
    return words[1:] if words[1:] and words[0] == "the" else words


def is_role(word: str) -> bool:
    return word in ROLES or word.removesuffix("s") in ROLES or word == "parties"


def get_word_kind(word: str) -> DocumentKind | None:
    """Return the kind that the lowercase `word` names, also in the plural or a German compound."""
    if word.endswith(("vertrag", "vereinbarung")) and word not in _KINDS_BY_WORD:
        return DocumentKind.AGREEMENT
    return _KINDS_BY_WORD.get(word) or _KINDS_BY_WORD.get(word.removesuffix("s"))


def _has_label(words: list[str]) -> bool:
    """Return False for "EXHIBIT BECAUSE ...", which is part of a legend."""
    return words[0] != "exhibit" or all(len(word) <= _MAX_LABEL_CHARS for word in words[1:2])


def classify_title(title: str) -> DocumentKind | None:
    """Classify by the head noun: the last kind word before "to", "for" or a dash."""
    for part in re.split(r"\s(?:to|for|under|zum|au|[-–—])\s|:", title.lower()):
        words = _NAME_WORD.findall(part)
        joined = f" {' '.join(words)} "
        kinds = [kind for word in words if (kind := get_word_kind(word))]
        if DocumentKind.AMENDMENT in kinds:
            return DocumentKind.AMENDMENT
        for phrase, kind in _KINDS_BY_PHRASE.items():
            if f" {phrase} " in joined:
                return kind
        if kinds and get_word_kind(words[0]) is DocumentKind.SCHEDULE and _has_label(words):
            return DocumentKind.SCHEDULE
        if kinds and "exhibit" not in words:
            return kinds[-1]
    return None
