"""The one rule for labels: when two are the same, and when they are too alike to tell.

A label is kept as text, spelled as the data first had it. Another is compared with it in three
steps. The same text is the same label. So is the same *meaning*, such as one instant in two time
zones. What only *looks* the same, such as "007" and 7, is refused, since either guess could be
wrong. Saved results hold the text alone, so this rule can be refined without rewriting them.
"""

import contextlib
import datetime
import decimal
import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .. import arguments

_SURE_DIGITS = 15  # Float64 keeps this many through a little arithmetic. R's `factor` agrees.
_LONGEST_FLOAT32 = 12  # characters; a longer number that float32 holds exactly was cast from it

_FLOAT = re.compile(r"-?\d+(\.\d*[1-9]|(\.\d+)?e-\d+)")  # with a fraction, as Python writes it
_NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]\d{1,3})?")  # but not a code such as "12E3"
_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
_DURATION = re.compile(r"-?\d+ (days?(,? \+?\d+:.*)?|hours|minutes|\w*seconds)|\d:\d\d:\d\d")
# Unicode counts these as letters or marks, though they show nothing: fillers and selectors.
_INVISIBLE = re.compile("[\u034f\u115f\u1160\ufe00-\ufe0f]")
_TRUTH_VALUES = {"true": "1", "false": "0"}

Meaning = tuple[str, Any]  # a kind of value, and the value


def label_text(label: Any) -> str:
    """A label's text, however a table happens to hold it. A blank one is empty."""
    if isinstance(label, str):
        return unicodedata.normalize("NFC", _trimmed(label))
    if isinstance(label, np.datetime64):
        label = _pandas().Timestamp(label)
    elif isinstance(label, np.timedelta64):
        label = _pandas().Timedelta(label)
    elif isinstance(label, float | np.floating) and label.is_integer():
        label = int(label)
    return label_text(str(label))


def _trimmed(text: str) -> str:
    return text.strip().removesuffix(" 00:00:00")


def listed_labels(levels: Any) -> list[str]:
    """The texts of a model's ``levels``. Each text that is listed is a level, however alike."""
    if isinstance(levels, str):
        raise TypeError(f"`levels` must be a list of labels, not {levels!r}.")
    texts: dict[Any, str] = {}
    for level in levels:
        if isinstance(level, str):
            texts.setdefault(text := _trimmed(level), text)
        else:
            texts.setdefault(_meanings(text := label_text(level))[0], text)
    return list(dict.fromkeys(texts.values()))


class Levels:
    """Some distinct labels, among which any other can be looked up.

    >>> Levels(["0.1", "0.3"]).place("The dose", 0.1 + 0.2)
    1
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        self._places = {text: place for place, text in enumerate(texts)}

    @functools.cached_property
    def _index(self) -> "_Index":
        return _Index(self.texts)

    def find(self, what: str, label: Any) -> int | None:
        """A label's place, or None if it is new. Refuses one that only looks like a known one."""
        if (text := label_text(label)) in self._places:
            return self._places[text]
        if len(same := self._index.same(text)) == 1:
            return self._places[same[0]]
        if same:
            raise ValueError(
                f"{what} has {text!r}, which could be the known {same[0]!r} or {same[1]!r}; spell "
                "it as the one that you mean."
            )
        if like := self._index.alike(text):
            raise ValueError(
                f"{what}: {_shown(text, like)} is new, but looks like the known "
                f"{_shown(like, text)}; spell it so, or give it another name."
            )
        return None

    def place(self, what: str, label: Any, advice: str = "") -> int:
        """The place of a label that must be known."""
        if (place := self.find(what, label)) is None:
            raise ValueError(
                f"{what} has the level {label_text(label)!r}, which the model has not seen. The "
                f"known ones are {arguments.listing(map(repr, self.texts), 20)}.{advice}"
            )
        return place


def distinct_labels(what: str, texts: Iterable[str], way_out: str = "rename one") -> list[str]:
    """Each label once, in its shortest spelling, sorted. Refuses two that only look the same."""
    index, kept = _Index(()), []
    for text in sorted(sorted(set(texts)), key=len):
        if index.same(text):
            continue
        if like := index.alike(text):
            raise ValueError(
                f"{what}: {_shown(like, text)} and {_shown(text, like)} look like one label. Spell "
                f"them alike or, if they do differ, {way_out}."
            )
        index.add(text)
        kept.append(text)
    return _in_order(kept)


class _Index:
    """Labels by their meaning and by their look."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._by_meaning: dict[Meaning, list[str]] = {}
        self._by_look: dict[Any, str] = {}
        for text in texts:
            self.add(text)

    def add(self, text: str) -> None:
        for meaning in _meanings(text):
            self._by_meaning.setdefault(meaning, []).append(text)
        self._by_look.setdefault(_look(text), text)

    def same(self, text: str) -> list[str]:
        """The labels that mean what this one does.

        A time without a zone may be a zoned one's clock time, or its time in UTC, which is what
        NumPy and xarray make of it. So across that divide both readings are tried.
        """
        meanings = _meanings(text)
        if exact := self._by_meaning.get(meanings[0]):
            return exact
        kind, value = meanings[0]
        if kind == "instant":
            readings = [("zoneless", time) for _, time in meanings]
        elif kind == "zoneless":
            readings = [("instant", value), ("clock", value)]
        else:
            return []
        return sorted({known for each in readings for known in self._by_meaning.get(each, ())})

    def alike(self, text: str) -> str | None:
        return self._by_look.get(_look(text))


def _meanings(text: str) -> list[Meaning]:
    """What a label stands for. A zoned time has a second meaning: what its clock shows."""
    if text.isascii() and (text.isdigit() or text[:1].isalpha()):  # as most labels are
        return [("text", text)]
    if _FLOAT.fullmatch(text) and repr(float(text)) == text:
        return [("text", _rounded(text))]
    with contextlib.suppress(ValueError, OverflowError):  # It only had the shape of a time.
        if _TIME.fullmatch(text):
            time = datetime.datetime.fromisoformat(text)
            if (offset := time.utcoffset()) is None:
                return [("zoneless", time)]
            clock = time.replace(tzinfo=None)
            return [("instant", clock - offset), ("clock", clock)]
        if _DURATION.fullmatch(text):
            return [("duration", _pandas().Timedelta(text))]
    return [("text", unicodedata.normalize("NFC", text))]


def _rounded(text: str) -> str:
    """A float's text without the tail that arithmetic, or a cast from float32, has left."""
    value = float(text)
    if len(text) > _LONGEST_FLOAT32 and float(single := np.float32(value)) == value:
        value = float(str(single))
    return label_text(float(f"{value:.{_SURE_DIGITS}g}"))


def _pandas() -> Any:
    import pandas as pd  # only here, so that a first fit can import it while it compiles

    return pd


def _look(text: str) -> str | decimal.Decimal:
    """What a reader takes in: no case, width, spacing, final period, padding or hidden marks."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if not (text.isascii() and text.isprintable()):
        text = _INVISIBLE.sub("", "".join(filter(str.isprintable, text))).strip()
    text = _TRUTH_VALUES.get(text, text)
    if _NUMERAL.fullmatch(text):
        return decimal.Decimal(text)
    return text.removesuffix(".0").removesuffix(".")


def _shown(text: str, other: str) -> str:
    """A label in quotes, with escapes if it would otherwise print just as another does."""
    hidden = _INVISIBLE.search(unicodedata.normalize("NFKC", text + other))
    return ascii(text) if hidden else repr(text)


def _in_order(texts: list[str]) -> list[str]:
    """Sorted as numbers, instants or durations if they all are, or else as text."""
    with contextlib.suppress(decimal.InvalidOperation):
        return sorted(sorted(texts), key=decimal.Decimal)
    meanings = {text: _meanings(text)[0] for text in texts}
    if len({kind for kind, _ in meanings.values()}) == 1:
        return sorted(texts, key=meanings.__getitem__)
    return sorted(texts)
