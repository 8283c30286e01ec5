"""What counts as a word. In scripts that put no spaces between words, each character does."""

import re
from functools import cache

KANA_AND_HAN = r"\u3040-\u30ff\u3400-\u9fff"  # all that models up to format 2 took for unspaced
THAI_TO_KHMER = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer
UNSPACED = KANA_AND_HAN + THAI_TO_KHMER
_MARKS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0dff"  # vowel signs, which \w leaves out
_UNSPACED_CHARACTER, _LETTER = re.compile(f"[{UNSPACED}]"), re.compile(f"[{THAI_TO_KHMER}]")


@cache
def word_pattern(unspaced: str = UNSPACED) -> re.Pattern[str]:
    """Words and symbols. A model keeps the scripts that it was trained to take for `unspaced`."""
    if unspaced == KANA_AND_HAN:
        character, marks = f"[{unspaced}]", _MARKS + r"\u0e00-\u0eff"
    else:
        character, marks = rf"[{unspaced}](?:(?!\w)[{THAI_TO_KHMER}])*+", _MARKS  # with its vowel and tone signs
    return re.compile(rf"{character}|(?:[^\W{unspaced}]+|[{marks}]|(?<=\w)'(?=\w))++|[^\w\s]")


def telling_words(text: str, unspaced: str) -> list[str]:
    """A Thai or Khmer character is only a letter, which any text may have, so each is joined to the next."""
    words = word_pattern(unspaced).findall(text)
    if unspaced == KANA_AND_HAN or text.isascii() or not _LETTER.search(text):
        return words
    letters = [bool(_LETTER.match(word)) for word in words]
    return [word + words[at + 1] if letters[at : at + 2] == [True, True] else word for at, word in enumerate(words)]


def word_count(text: str) -> float:
    """Roughly: a word in an unspaced script has about two characters."""
    return len(text.split()) + len(_UNSPACED_CHARACTER.findall(text)) / 2
