"""Detect a text's language from its stop words. Names are those of the Snowball stemmers."""

import re
from collections import Counter
from collections.abc import Iterable
from enum import Enum, auto

ENGLISH = "english"
UNKNOWN_LANGUAGE = "unknown"

_STOP_WORD_LISTS = {
    ENGLISH: (
        "a about an and any anyone anything are as at be been by can could did do does for from "
        "had has have he her his how i if in into is it its many me much my of on or our s she "
        "should so someone something than that the their them there these they this those to us "
        "was we were what when where which who whom whose why will with would you your"
    ),
    "german": (
        "als am an auch auf aus bei das dass dem den der des die ein eine einem einen einer "
        "eines er es für gab gibt haben hat hatte im in ist mit nach oder sich sie sind um und "
        "viele vom von wann war waren warum was welche welchem welchen welcher welches wer "
        "werden wie wird wo wurde wurden zu zum zur"
    ),
    "french": (
        "à au aux avec ce ces cette combien comment d dans de des du elle en est et il l la le "
        "les ou où par pour pourquoi qu quand que quel quelle quelles quels qui se son sont sur "
        "un une été"
    ),
    "spanish": (
        "a al como con cuál cuáles cuándo cuánto cuántos cómo de del dónde el en es fue la las "
        "lo los o para por que quién qué se son su sus un una y"
    ),
    "portuguese": (
        "a ao as com como da das de do dos e em foi na no o onde os ou para pela pelo por qual "
        "quando quanto que quem se são um uma é"
    ),
    "italian": (
        "a al alla che chi come con cosa da dei del della delle di dove e gli i il in la le nel "
        "nella o per quale quando quanto si sono un una è"
    ),
    "dutch": (
        "aan als bij dat de die door een en het hoe hoeveel in is met naar of om op te van voor "
        "waar wanneer wat welke werd wie wordt zijn"
    ),
    "swedish": (
        "att av de den det en ett från för har hur i med när och om på som till vad var vem "
        "vilken är"
    ),
    "danish": (
        "af at blev de den der det en er et for fra har hvad hvem hvilken hvor hvornår i med og "
        "om på som til"
    ),
    "norwegian": (
        "av ble de den det en er et for fra har hva hvem hvilken hvor i med når og om på som til å"
    ),
    "finnish": (
        "ei että ja joka jos kanssa kuin kuinka kuka kun mikä milloin missä mitä myös oli on "
        "ovat se sekä tai"
    ),
    "polish": (
        "a co czy dla do gdzie i ile jak jaki jest kiedy kto który lub na o od oraz po przez "
        "się to w z za że"
    ),
    "turkish": (
        "bir bu da de hangi ile için kaç kim mi mı nasıl ne nedir nerede olan olarak ve veya"
    ),
    "russian": (
        "а был была было в во где для же за и из или к как какой когда кто ли на о он от по с "
        "сколько у что это"
    ),
    "arabic": "أن أو أين إلى التي الذي على عن في كان كم كيف ما ماذا متى مع من هذا هذه هل هو هي",
    "hindi": "और कब कहाँ का कि किस की के को कौन क्या था थी थे ने पर में यह से है हैं",
}
STOP_WORDS = {language: frozenset(words.split()) for language, words in _STOP_WORD_LISTS.items()}
_LANGUAGES_BY_WORD = {
    word: [language for language, stop_words in STOP_WORDS.items() if word in stop_words]
    for word in frozenset().union(*STOP_WORDS.values())
}
_SAMPLE_COUNT = 8
_SAMPLE_CHARS = 400
_NON_LATIN_LETTER = re.compile(r"[^\W\d_a-z\u00aa-\u024f]")
_LATIN_LETTER = re.compile(r"[a-z\u00c0-\u024f]")
_NON_LATIN_LANGUAGES = ("russian", "arabic", "hindi", UNKNOWN_LANGUAGE)
_MAX_QUERY_CHARS = 2000
_ENGLISH_HOMOGRAPHS = frozenset(
    re.findall(
        r"\w+", "al am come comment con de den die dove en et hat met no par per pour son van war"
    )
)
# The articles of "Los Angeles" and "De Beers" indicate no language.
_CAPITALIZED_NAME = re.compile(r"\b[A-Z][a-z]{1,2} (?=[A-Z][a-z])")


class LanguageMatch(Enum):
    SAME = auto()
    UNCERTAIN = auto()
    DIFFERENT = auto()


def select_language(words: Iterable[str], languages: Iterable[str]) -> str:
    """Return the one of `languages` with the most stop words in `words`; the first on a tie."""
    votes: Counter[str] = Counter()
    for word, count in Counter(filter(_LANGUAGES_BY_WORD.__contains__, words)).items():
        for language in _LANGUAGES_BY_WORD[word]:
            votes[language] += count
    return max(languages, key=votes.__getitem__)


def get_stop_words(language: str) -> frozenset[str]:
    return STOP_WORDS.get(language, frozenset())


def compare_language(query: str, language: str) -> LanguageMatch:
    """Compare the language of `query`, which may be a few keywords, with the documents' `language`.

    One foreign stop word decides only if `query` has a question mark.
    """
    query = query[:_MAX_QUERY_CHARS]
    words = set(re.findall(r"\w+", query.lower()))
    voters = set(re.findall(r"\w\w+", _CAPITALIZED_NAME.sub("", query).lower()))
    voters -= _ENGLISH_HOMOGRAPHS if language == ENGLISH else set()
    votes = {name: len(stop_words & voters) for name, stop_words in STOP_WORDS.items()}
    query = query.lower()
    own_votes = votes.pop(language, 0)
    other_votes = max(votes.values())
    if own_votes and own_votes >= other_votes:
        return LanguageMatch.SAME
    is_latin = 2 * len(_NON_LATIN_LETTER.findall(query)) <= len(_LATIN_LETTER.findall(query))
    if is_latin and not any(word.isalpha() and len(word) > 3 for word in words):
        return LanguageMatch.SAME  # Identifiers and numbers have no language.
    if is_latin == (language in _NON_LATIN_LANGUAGES) or other_votes + ("?" in query) >= 2:
        return LanguageMatch.DIFFERENT
    return LanguageMatch.SAME if language == ENGLISH else LanguageMatch.UNCERTAIN


def detect_language(text: str) -> str:
    """Detect the language from a sample of `text`. Latin script without stop words is English."""
    step_chars = max(_SAMPLE_CHARS, len(text) // _SAMPLE_COUNT)
    sample = "".join(
        text[offset : offset + _SAMPLE_CHARS] for offset in range(0, len(text), step_chars)
    ).lower()
    words = sample.split()
    language = select_language(words, STOP_WORDS)
    # A few short words ("de", "en", "x in y") occur by chance in any text.
    matched_stop_words = get_stop_words(language).intersection(words)
    if language != ENGLISH and sum(len(word) > 1 for word in matched_stop_words) >= 3:
        return language
    return UNKNOWN_LANGUAGE if len(_NON_LATIN_LETTER.findall(sample)) > len(sample) / 4 else ENGLISH
