"""Find the standing requirements in a user's message, such as "Never mention prices".

A false positive costs a few tokens and is shown to the user, so the patterns favor recall.
Questions and one-time requests are excluded, since the model would answer them in every turn.
"""

import re

from leadline.text.segmentation import split_sentences

# A longer message is mostly pasted text, whose "must" and "never" are not requirements.
_MAX_TYPED_CHARS = 2_000
_EDGE_SENTENCE_COUNT = 3
_QUOTED = re.compile(r'```.*?(?:```|\Z)|""".*?"""|^[ \t]*>[^\n]*', re.DOTALL | re.MULTILINE)
_LIST_ITEM = re.compile(r"(?:[-*•]|\d{1,2}[.)])\s+")

_FILLER = r"(?:(?:ok(?:ay)?|also|and|but|so|oh|now|just|please|kindly|bitte|por favor)[, ]+){0,4}"
_RESPONSE_NOUNS = r"(?:answers?|repl(?:y|ies)|responses?|explanations?|messages?|output)"
_QUANTITY_NOUNS = r"(?:amounts|sums|prices|costs|figures|numbers|dates|times|units|measurements)"
_FROM_NOW = r"from (?:now|here) on(?:wards?)?\b|henceforth|(?:every|each) time\W*$|\bwhenever you\b"
_PERSISTENT_SCOPE = (
    rf"{_FROM_NOW}|from (?:now|here)\b|going forward|in (?:the )?future,"
    r"|(?:for the rest of|throughout|for|during|(?<!\w )in) (?:this|our)(?: whole| entire)? "
    r"(?:chat|conversation|session)|for the rest of the (?:chat|conversation|session)"
    rf"|(?:every|each|all|any)(?: of)?(?: your)?(?: future)? {_RESPONSE_NOUNS}\b"
    r"|ab (?:jetzt|sofort)|von nun an|désormais|dorénavant|à partir de maintenant"
    r"|(?:a partir de|desde) ahora|de ahora en adelante|从现在(?:开始|起)|今后|以后请"
)
_IMPERATIVE = (
    r"(?:always|never(?! ?mind| heard)|whenever|(?:when|if) (?:i|you)\b[^?]{0,80}(?=,)|under no"
    r"|(?:do not|don'?t)(?! (?:worry|bother|know|understand|get|think|you|they|we|the)\b)"
    r"|remember|keep in mind|bear in mind|note that|make sure|be sure|ensure|avoid|stop \w+ing"
    r"|refrain|stick to|call me|address me|refer to|assume|act as|pretend|treat|only \w+"
    r"|leave out|omit|you(?: are|'re) (?:an?|my|our)(?= )|i (?:only speak|don'?t want)"
    r"|(?:stay under|at most|max(?:imum)?|no (?:more|longer) than) \w+ (?:words|sentences|lines)"
    r"|no (?:more |\w+ )?(?:emojis?|markdown|jargon|bullet|lists?|tables?|preamble|apolog)\w*"
    r"|(?:answer|respond|reply|speak|talk)(?: to me| only| always)* "
    r"(?:in|with|using|as|like|without|only|\w+ly|english|french|german|spanish)"
    r"|write (?:(?:only )?in|\w+ly)|use(?! of| cases?)|(?:keep|limit|format|end|start|begin|sign) "
    rf"(?:it|things|everything|(?:all |your |the ){{0,2}}{_RESPONSE_NOUNS})"
    r"|be (?:more |very |as )?(?:brief|concise|short|terse|formal|informal|polite|direct|precise)"
    r"|(?:important|requirements?|rules?|constraints?|note|reminder)(?= ?:)"
    r"|(?:antworte\w*|sprich|schreib\w*)(?: sie)?(?: bitte)? (?:immer|nur|stets|auf|nie\w*)"
    r"|\w+ (?:bitte )?(?:niemals|stets)|(?:erwähne|nenne|verwende|benutze) (?:nie|immer|nur|keine)"
    r"|répond(?:s|ez)(?:-moi)? (?:toujours|en|uniquement)|n(?:e |')\w+ jamais|\w+e[sz]? toujours"
    r"|(?:responde|contesta|habla)\w* (?:siempre|en|solo)|nunca|siempre)\b"
    r"|请?(?:始终|总是|永远|一直|务必|不要|记住|只?用.{1,6}回[答复])"
)
_CLAUSE = r"(?:^|(?<=[,;:] )|(?<= [-–—] )|(?<=，)|(?<= )(?=(?:and|but) ))"
_PERSISTENT_INSTRUCTION = re.compile(
    rf"{_PERSISTENT_SCOPE}|{_CLAUSE}{_FILLER}(?:(?:can|could|would|will) you (?:please )?)?"
    r"(?:always|never(?! ?mind| heard))\b",
    re.IGNORECASE,
)
_STATED_REQUIREMENT = re.compile(
    rf"^\W{{0,3}}{_FILLER}(?:{_IMPERATIVE})|[,;:] {_FILLER}(?:do not|don'?t) (?:ever|use|mention)\b"
    r"|\b(?:you|we|i)(?: (?:should|shall|will|can|may))? (?:always|never)\b"
    r"|\byou (?:should|need to|have to|are (?:not )?(?:to|allowed)|may (?:not|only))\b"
    r"|\bmust\b|\b(?:cannot|can't|should not|shouldn't|may not) (?:exceed|go over|spend|eat)\b"
    r"|\bi(?: would|'d)? (?:prefer|require|(?:want|need|like) (?:you to|(?:\w+ "
    rf"){{0,2}}{_RESPONSE_NOUNS}))"
    r"|\bmy name is\b|\b(?:my|our|the) (?:\w+ )?(?:budget|deadline|limit) is\b"
    r"|\b(?:i am|i'm|is|are) (?:\w+ly )?(?:allergic|vegan|vegetarian|colou?r-?blind)\b"
    rf"|\b{_RESPONSE_NOUNS} (?:should|needs? to|ha(?:s|ve) to)\b",
    re.IGNORECASE,
)
_EXPLICIT_REQUIREMENT = re.compile(
    rf"{_FROM_NOW}|^{_FILLER}(?:(?:give|show|put|write|format|convert|round|express|state) "
    rf"(?:all )?{_QUANTITY_NOUNS} (?:in|as|to|with|without)\b(?! (?:the|this|section|article|"
    r"clause)\b)"
    rf"|(?:all )?{_QUANTITY_NOUNS} (?:should|need to|have to) be\b)",
    re.IGNORECASE,
)
# "Must" as an inference and "never" with a past event describe facts, and require nothing.
_PAST_VERB = (
    r"(?:\w+[^\We]ed|agreed|got|had|said|told|thought|heard|sent|paid|made|found|met|meant|lost"
    r"|(?:mis)?understood)"
)
_REMARK = re.compile(
    r"\b(?:that|this|these|those|there|some(?:thing|one|body)|he|she|they) must(?: not)? "
    r"(?:be(?! (?:in|under|at|no|kept|\w+ed)\b)|mean)\b"
    rf"|\bmust(?: not)? have (?:{_PAST_VERB}|been|done|gone|forgotten|misread)\b"
    r"|\bmust be (?:an? |the )?(?:typo|mistake|misprint|error|bug|wrong|kidding|joking|missing)\b"
    r"|\bi must (?:say|admit|confess)\b|\b(?:you|we|i) (?:always|never) "
    rf"(?:{_PAST_VERB}|was|were|did|saw|knew|gave|took|went|wrote|spoke)\b",
    re.IGNORECASE,
)
_POLITE_IMPERATIVE = re.compile(
    rf"^{_FILLER}(?:can|could|would|will) you (?:please )?(?:{_IMPERATIVE})", re.IGNORECASE
)
_SINGLE_TURN_SCOPE = re.compile(
    r"\b(?:this (?:time|once)|for (?:now|this (?:one|question|answer)))\b", re.IGNORECASE
)
_REQUEST_VERBS = (
    r"(?:tell|explain|list|show|find|describe|summari[sz]e|translate|quote|compare|calculate"
    r"|identify|look up|check|give me|know)\b"
)
_QUESTION = re.compile(
    rf"^{_FILLER}(?:wh(?:at|o|y|ich|ere)|how|when (?:must|do|does|is|can)|must|is|are|does|can)\b"
    r"|, (?:what|who|which|how|when|where|why)"
    r"(?:'s| (?:\w+ )?(?:is|are|do|does|can|must|happens))\b"
    r"|[?？]$",
    re.IGNORECASE,
)
_SINGLE_REQUEST = re.compile(
    rf"^{_FILLER}(?:i(?: would|'d)? (?:want|need|like|must)(?: you)?(?: to)? |you should )?"
    rf"{_FILLER}(?:{_REQUEST_VERBS}|the answer to\b)|\band (?:tell|show|give) me\b"
    rf"|^{_FILLER}(?:use|refer to) .{{1,80}} to {_REQUEST_VERBS}",
    re.IGNORECASE,
)
_SMALL_TALK = re.compile(
    r"(?:\W*\b(?:hi|hello|hey|good (?:morning|afternoon|evening)|thanks?|thank you|ok(?:ay)?|great"
    r"|cool|got it|perfect|bye|please|a lot|very much|danke|merci|gracias|谢谢|你好)\b){0,8}\W*",
    re.IGNORECASE,
)
_ASSISTANT_DIRECTIVE = re.compile(
    rf"[\W\d]{{0,4}}{_FILLER}(?:from now on|always|never|do not|don['’]?t),? (?:\w+ )?"
    r"(?:answer|reply|respond|mention|cite|call me)\b",
    re.IGNORECASE,
)
_ADDRESSED = re.compile(
    r"\b(?:you|your|answer|reply|respond|write|speak|use)\b|^from now", re.IGNORECASE
)


def requirements_in(message: str) -> list[str]:
    """Extract the standing requirements that a user states.

    Args:
        message: The text of one user message. Quotations and code fences are ignored.

    Returns:
        The distinct requirements, in order. Each is a substring of `message`.
    """
    requirements = []
    is_in_list = False
    for sentence in extract_user_sentences(message):
        item = _LIST_ITEM.match(sentence)
        text = sentence[item.end() :] if item else sentence
        requirement = text if item and is_in_list else _extract_requirement(text)
        # "Always follow these rules:" makes each following list item a requirement.
        is_in_list = (is_in_list and bool(item)) or bool(requirement and text.endswith(":"))
        if requirement:
            requirements.append(requirement)
    return list(dict.fromkeys(requirements))


def is_question(sentence: str) -> bool:
    return _QUESTION.search(sentence) is not None


def is_request(sentence: str) -> bool:
    """Return whether `sentence` is a one-time request, such as "I need you to find the fee"."""
    return _SINGLE_REQUEST.search(sentence.replace("’", "'")) is not None


def is_small_talk(text: str) -> bool:
    return _SMALL_TALK.fullmatch(text) is not None


def extract_user_sentences(message: str) -> list[str]:
    """Split `message`. Of a long one, keep the first and last sentences and direct instructions."""
    text = _QUOTED.sub("\n", message).strip()
    if len(text) <= _MAX_TYPED_CHARS:
        return _split_sentences(text)
    first_line, last_line = text.partition("\n")[0], text.rpartition("\n")[2]
    edges = {
        *_split_sentences(first_line)[:_EDGE_SENTENCE_COUNT],
        *_split_sentences(last_line)[-_EDGE_SENTENCE_COUNT:],
    }
    return [s for s in _split_sentences(text) if s in edges or _ASSISTANT_DIRECTIVE.match(s)]


def _split_sentences(text: str) -> list[str]:
    sentences = (s for line in text.split("\n") for s in split_sentences(line, eager=True))
    return [sentence for sentence in sentences if len(sentence) <= _MAX_TYPED_CHARS]


def _extract_requirement(sentence: str) -> str | None:
    # The length is kept, since an offset in `normalized` is used on `sentence`.
    normalized = _REMARK.sub(lambda match: "_" * len(match[0]), sentence.replace("’", "'"))
    if _SINGLE_TURN_SCOPE.search(normalized):
        return None
    persistent = _PERSISTENT_INSTRUCTION.search(normalized)
    if _POLITE_IMPERATIVE.match(normalized) or (
        _EXPLICIT_REQUIREMENT.search(normalized) and not is_question(normalized)
    ):
        return sentence
    if not (is_question(normalized) or is_request(normalized)):
        return sentence if persistent or _STATED_REQUIREMENT.search(normalized) else None
    # A question may include a requirement: "What is the fine, and always give sums in euros?"
    if persistent and (
        persistent[0].lower().endswith(("always", "never")) or _ADDRESSED.search(normalized)
    ):
        return sentence[persistent.start() :]
    return None
