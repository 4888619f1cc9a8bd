"""Write and parse number words, Roman and CJK numerals, and counted nouns."""

SMALL_NUMBER_WORDS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    "nineteen",
)
TENS_WORDS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
NUMBER_WORD_VALUES = {word: value for value, word in enumerate(SMALL_NUMBER_WORDS)} | {
    word: 10 * tens for tens, word in enumerate(TENS_WORDS, 2)
}
_IRREGULAR_ORDINALS = {
    "one": "first",
    "two": "second",
    "three": "third",
    "five": "fifth",
    "eight": "eighth",
    "nine": "ninth",
    "twelve": "twelfth",
}
_ROMAN_DIGITS = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l")),
    *((40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)
_CJK_DIGITS = {
    character: value
    for value, characters in enumerate(("〇零", "一", "二两兩", *"三四五六七八九"))
    for character in characters
}
_CJK_MULTIPLIERS = {"十": 10, "百": 100, "千": 1000}
CJK_MYRIADS = {
    **dict.fromkeys("万萬만", 10**4),
    **dict.fromkeys("亿億억", 10**8),
    **dict.fromkeys("兆조", 10**12),
}


def format_number_word(number: int, *, ordinal: bool = False) -> str:
    """Spell out `number`, in [0, 99]: "twenty-one", or "twenty-first" with `ordinal`."""
    tens, units = divmod(number, 10)
    words = [SMALL_NUMBER_WORDS[number] if number < 20 else TENS_WORDS[tens - 2]]
    if number > 20 and units:
        words.append(SMALL_NUMBER_WORDS[units])
    if ordinal:
        words[-1] = _IRREGULAR_ORDINALS.get(words[-1]) or words[-1].replace("ty", "tie") + "th"
    return "-".join(words)


def format_roman(number: int) -> str:
    """Format `number` as a lowercase Roman numeral; 0 gives the empty string."""
    numeral = ""
    for value, letters in _ROMAN_DIGITS:
        repeat_count, number = divmod(number, value)
        numeral += letters * repeat_count
    return numeral


# Larger values are mostly words and list letters: "cc", "d", "mix".
ROMAN_VALUES = {format_roman(value): value for value in range(1, 200)}


def parse_roman(numeral: str) -> int | None:
    """Return the value of a Roman `numeral` in [1, 199], in either case; otherwise None."""
    return ROMAN_VALUES.get(numeral.lower())


def parse_cjk_numeral(numeral: str) -> int | None:
    """Return the value of "三十一", "二〇二五", "1億2000万" or plain digits; otherwise None."""
    total = group = digits = 0
    for character in numeral:
        if character.isdecimal() or character in _CJK_DIGITS:
            digits = 10 * digits + int(_CJK_DIGITS.get(character, character))
        elif character in _CJK_MULTIPLIERS:
            group, digits = group + (digits or 1) * _CJK_MULTIPLIERS[character], 0
        elif factor := CJK_MYRIADS.get(character):
            # A larger myriad multiplies all that precedes it: "三万亿".
            lower = total % factor
            total += ((lower + group + digits) or 1) * factor - lower
            group = digits = 0
        else:
            return None
    return total + group + digits if numeral else None


def pluralize(noun: str, count: int) -> str:
    """Return `noun`, with an "s" unless `count` is 1."""
    return noun if count == 1 else f"{noun}s"


def format_count(count: int, noun: str) -> str:
    """Format `count` with its `noun`: "1 file", "1,200 files"."""
    return f"{count:,} {pluralize(noun, count)}"
