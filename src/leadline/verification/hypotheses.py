"""Rewrite a statement so that it stands alone, as the hypothesis of an entailment model."""

import re

_AUXILIARY = (
    r"is|are|was|were|do|does|did|has|have|had|can|could|may|might|must|shall|should|will|would"
)
_YES_NO_QUESTION = re.compile(rf"(?:([^,?]{{1,80}}), )?({_AUXILIARY})(?:n['’]t)? (.+)", re.I)
_OPEN_QUESTION = re.compile(rf"\b(?:what happen|why\b|how (?:{_AUXILIARY})\b)", re.IGNORECASE)
_YES_NO_PREFIX = re.compile(r"\W*(yes|no)\s*(?:[,.;:!—–-]\s*|$)", re.IGNORECASE)
_SUBJECT_QUESTION = re.compile(
    rf"who (?!(?:do|does|did|is|are|was|were)\b|(?:{_AUXILIARY}) (?:the|an?|(?-i:[A-Z]\w*))\b)(.+)",
    re.IGNORECASE,
)
_ATTRIBUTION = re.compile(
    r"(?:(?:according to|based on|as (?:stated|set out) in|per) [^,]{1,60}, "
    r"|(?:the (?:\w+ )?(?:documents?|passages?|text|context|source|contract|agreement|report)|it"
    r"|(?:section|clause|article) [\d.()a-z]+) (?:states?|says?|specif(?:y|ies)|provides? that"
    r"|indicates? that)(?: that)?:? |(?:the )?answer(?: is:?|:) "
    r"|(?:however|also|in addition|additionally|moreover|furthermore|in summary|in short), )+",
    re.IGNORECASE,
)
_PRONOUN = re.compile(r"(?:it|its|they|their|this|these|that|those|he|his|she|her|both)\b", re.I)
_FINITE_VERB = re.compile(rf"\b(?:{_AUXILIARY}|cannot)\b| [a-z]{{2,}}ed ")
_PERSONAL_PRONOUNS = frozenset({"i", "you", "he", "she", "it", "we", "they", "there"})
_DETERMINER_WORDS = "the a an this that these those any either each both my our your its their"
_DETERMINERS = frozenset(_DETERMINER_WORDS.split())
_PREDICATE_START = re.compile(
    r"an?|the|any|to|in|on|at|for|by|with|under|from|be|have|also|still|ever|always|more|less"
    r"|[a-z]+(?:ed|able|ible|ive|ly)"
)
_STANDARD_REPLY = re.compile(
    r"(?:answer\W+)?(?:not[ _]found\b|(?:unknown|unanswerable|n/a)\W*$)", re.IGNORECASE
)
# The commonest wordings of an abstention, which need no model.
_ABSTENTION_PHRASE = re.compile(
    r"\b(?:documents?|passages?|text|context|excerpts?)(?: \w+)? (?:do|does)(?: not|n['’]t)"
    r"|\b(?:not \w+|no \w*\s?information\b.{0,80}) in the (?:\w+ )?(?:documents?|passages?|text"
    r"|context|excerpts?)\b|\bI (?:cannot|can['’]t|(?:could|do)(?: not|n['’]t)|am unable)",
    re.IGNORECASE,
)
_MAX_FRAGMENT_WORDS = 6


def is_yes_no_question(question: str) -> bool:
    return _YES_NO_QUESTION.fullmatch(question.strip()) is not None


def is_open_question(question: str) -> bool:
    """Return whether `question` asks for an explanation, which no short span can give."""
    return _OPEN_QUESTION.search(question) is not None


def split_yes_no_prefix(text: str) -> tuple[bool | None, str]:
    """Split "No, it is free." into (False, "it is free."). The first is None without a prefix."""
    if match := _YES_NO_PREFIX.match(text):
        return match[1].lower() == "yes", text[match.end() :]
    return None, text


def remove_attribution(text: str) -> str:
    """Remove an opening such as "According to the contract,", which the contract does not say."""
    match = _ATTRIBUTION.match(text)
    return text[match.end() :] if match and match.end() < len(text) else text


def has_abstention_phrase(text: str) -> bool:
    """Return whether `text` says in a standard wording that the documents lack an answer."""
    return bool(_STANDARD_REPLY.match(text) or _ABSTENTION_PHRASE.search(text))


def has_leading_pronoun(text: str) -> bool:
    return _PRONOUN.match(text) is not None


def is_fragment(text: str) -> bool:
    """Return whether `text` is a short phrase, such as "25 days", and not a sentence."""
    return len(text.split()) <= _MAX_FRAGMENT_WORDS and not _FINITE_VERB.search(text)


def build_statement(question: str, answer: str) -> str:
    """Combine an English `question` and its `answer` into one hypothesis.

    "Is the fee refundable?" and "No" give "The fee is not refundable." A question of a form that
    cannot be inverted without parsing it stays in front of its answer.
    """
    question, body = question.strip(), question.strip().rstrip("?. ")
    is_affirmative, rest = split_yes_no_prefix(answer)
    if is_affirmative is not None and not rest and (match := _YES_NO_QUESTION.fullmatch(body)):
        statement = _invert_question(match[2].lower(), match[3].split(), is_affirmative)
        return _format_sentence(f"{match[1]}, {statement}" if match[1] else statement)
    if is_fragment(answer) and (match := _SUBJECT_QUESTION.fullmatch(body)):
        return _format_sentence(f"{answer.rstrip('. ')} {match[1]}")
    return _format_sentence(f"{body}? {answer}")


def _invert_question(auxiliary: str, words: list[str], is_affirmative: bool) -> str:
    if auxiliary in ("do", "does", "did") and is_affirmative and len(words) > 2:
        return " ".join(words)
    length = _count_subject_words(words, is_copula=auxiliary in ("is", "are", "was", "were"))
    if is_affirmative:
        verb = auxiliary
    else:  # "Must not" would deny a permission, where the question is about a duty.
        verb = "need not" if auxiliary in ("must", "should") else f"{auxiliary} not"
    return " ".join([*words[:length], verb, *words[length:]])


def _count_subject_words(words: list[str], *, is_copula: bool) -> int:
    if words[0].lower() in _PERSONAL_PRONOUNS:
        return 1
    length = 2 if words[0].lower() in _DETERMINERS else 1
    while length < len(words) - 1:
        previous, word = words[length - 1], words[length]
        is_name = not (word[0].islower() and previous[0].isalpha()) or previous[-2:] in ("'s", "’s")
        if is_copula:
            is_noun = previous.islower() and not _PREDICATE_START.fullmatch(word)
        else:  # The verb after an auxiliary has no ending, so this is a plural.
            is_noun = re.fullmatch(r"[a-z]+[^su]s", word) is not None
        if word == "of":
            length += 3 if words[length + 1] in _DETERMINERS else 2
        elif is_name or is_noun:
            length += 1
        else:
            break
    return max(1, min(length, len(words) - 1))


def _format_sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:].rstrip('. ')}."
