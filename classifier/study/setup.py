"""A set-up: how text becomes features, and what is fitted to them.

Each setting is declared once, here. Flags, `compare`, `sweep` and model files all derive from it.
A value that is unknown or out of range raises UsageError.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from classifier.errors import UsageError

Choices = Mapping[str, Any]  # the settings that a user gave, and perhaps a "preset"

STRIPPABLE = (
    "headers",
    "verdicts",
    "quotes",
    "signatures",
    "html",
    "digits",
    "punctuation",
    "non-ascii",
)

_CLASSIC = {"values": "counts"}
# What each learner is given unless the user says otherwise.
LEARNERS: dict[str, Choices] = {
    "majority": _CLASSIC,
    "multinomial": _CLASSIC,
    "bernoulli": {"values": "presence"},
    "complement": {"values": "tfidf", "smoothing": 0.3},
    "weighted": {
        "values": "tfidf",
        "tokens": "all",
        "pairs": True,
        "characters": 4,
        "shapes": True,
        "smoothing": 0.25,
        "cost": 0.5,
        "calibration": "platt",
    },
    "softmax": {"values": "tfidf", "cost": 10.0},
    "tree": {"values": "presence"},
}
_BAYES = "multinomial", "bernoulli", "complement", "weighted"
# The learners that heed a setting, where not all do.
_HEEDED_BY = {
    "smoothing": _BAYES,
    "cost": ("weighted", "softmax"),
    "penalty": ("softmax",),
    "depth": ("tree",),
    "em_rounds": _BAYES,
    "unlabelled": _BAYES,
}
PRESETS: dict[str, Choices] = {
    "textbook": {
        "learner": "multinomial",
        "text": "raw",
        "tokens": "whitespace",
        "fold_case": False,
    }
}


def _one_of(*names: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in names:
            raise ValueError(f"one of {', '.join(names)}")
        return text

    return parse


def _number(kind: type, least: float, most: float) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            value = kind(text[:-1]) / 100 if most == 1 and text.endswith("%") else kind(text)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            raise ValueError(f"a {'whole ' * (kind is int)}number from {least:g} to {most:,.0f}")
        return value

    return parse


def _yes_or_no(text: str) -> bool:
    return _one_of("yes", "no", "true", "false")(text) in ("yes", "true")


def _parts(text: str) -> tuple[str, ...]:
    names = set(text.replace("+", ",").split(",")) - {"none"}
    return tuple(sorted(map(_one_of(*STRIPPABLE), names)))


def _language(text: str) -> str:
    import snowballstemmer

    return _one_of("none", *snowballstemmer.algorithms())(text)


def _stop_list(text: str) -> tuple[str, ...]:
    from classifier.corpus.tables import read_text
    from classifier.study.english import STOP_WORDS

    words = {"none": "", "english": STOP_WORDS}.get(text)
    words = read_text(text) if words is None else words
    return tuple(sorted(set(words.lower().replace(",", " ").split())))


def _setting(default: Any, parse: Callable[[str], Any], shown: str, about: str) -> Any:
    return field(default=default, metadata={"parse": parse, "shown": shown, "about": about})


def _choice(names: str, about: str) -> Any:
    """The first name is the default."""
    return _setting(names.split("|")[0], _one_of(*names.split("|")), names, about)


def _whole(default: int, about: str, most: float = 2**32) -> Any:
    return _setting(default, _number(int, 0, most), "N", about)


def _share(default: float, about: str) -> Any:
    return _setting(default, _number(float, 0, 1), "F", about)


@dataclass(frozen=True)
class Setup:
    """Model files hold these. Add settings, with defaults that change nothing; redefine none."""

    learner: str = _setting("weighted", _one_of(*LEARNERS), "NAME", ", ".join(LEARNERS))
    smoothing: float = _setting(1.0, _number(float, 1e-12, 1e9), "X", "added to every count")
    cost: float = _setting(1.0, _number(float, 1e-9, 1e9), "X", "of errors; less regularises more")
    penalty: str = _choice("l2|l1", "on softmax's weights; l1 sets most of them to 0")
    depth: int = _whole(0, "the most questions that a tree asks; 0 for no limit")
    calibration: str = _choice("none|platt|isotonic", "fitted to scores from inner folds")
    labelled_fraction: float = _share(1.0, "hide the labels of the other training documents")
    training_fraction: float = _share(1.0, "train on this share of the documents")
    em_rounds: int = _whole(10, "the most rounds of EM over unlabelled documents")
    seed: int = _whole(0, "for folds, samples and hidden labels")

    text: str = _choice("decoded|raw", "as the mail reader sees it, or the file's own bytes")
    strip: tuple[str, ...] = _setting((), _parts, "A,B", "any of " + ", ".join(STRIPPABLE))
    tokens: str = _choice("words|all|whitespace", "all: punctuation too; whitespace: split there")
    fold_case: bool = _setting(True, _yes_or_no, "", "lower-case every token")
    stem: str = _setting("none", _language, "LANGUAGE", "a Snowball stemmer (default: english)")
    stop_words: tuple[str, ...] = _setting((), _stop_list, "FILE", "or 'english', the default")
    min_length: int = _whole(0, "drop shorter words")
    max_length: int = _whole(0, "drop longer words; 0 for no limit")
    pairs: bool = _setting(False, _yes_or_no, "", "add each word with the next")
    characters: int = _whole(0, "add each run of this many bytes within a word", most=8)
    shapes: bool = _setting(False, _yes_or_no, "", "add each number's form, as 00000 for 87121")
    values: str = _choice("counts|presence|frequency|tfidf", "of a word in a document")
    drop_rare: int = _whole(0, "drop words seen this often or less")
    drop_common: float = _share(0.0, "drop this share of the words, the most frequent")
    keep: int = _whole(0, "keep only the best N words; 0 for all")
    select: str = _choice("chi2|tfidf", "how --keep ranks them")


SETTINGS = {setting.name: setting for setting in fields(Setup)}


def resolve(choices: Choices) -> Setup:
    """The user's choices, over the preset's, over the learner's own."""
    given = {**PRESETS.get(choices.get("preset", ""), {}), **choices}
    given.pop("preset", None)
    setup = Setup(**{**LEARNERS[given.get("learner", "weighted")], **given})
    if setup.learner == "bernoulli" and setup.values != "presence":
        raise UsageError(
            "the bernoulli learner takes presence only", "use multinomial for the rest"
        )
    if 0 < setup.max_length < setup.min_length:
        raise UsageError("min-length is above max-length, which leaves no words")
    if setup.training_fraction == 0:
        raise UsageError("a training-fraction of 0 leaves nothing to train on")
    return setup


def combined(shared: Choices, own: Choices) -> dict[str, Any]:
    """One set-up's choices over those for all. What is stripped for all stays stripped."""
    both = {**shared, **own}
    if "strip" in shared:
        both["strip"] = tuple(sorted({*shared["strip"], *own.get("strip", ())}))
    return both


def check_used(names: Iterable[str], setups: Sequence[Setup]) -> None:
    """Raises UsageError for a setting that none of the set-ups would heed."""
    learners = sorted({setup.learner for setup in setups})
    for name in names:
        heeding = _HEEDED_BY.get(name, learners)
        if not any(learner in heeding for learner in learners):
            raise UsageError(
                f"{name.replace('_', '-')} has no effect on the learner {' or '.join(learners)}",
                f"it is for {', '.join(heeding)}",
            )
        if name == "select" and not any(setup.keep for setup in setups):
            raise UsageError("select has no effect without keep", "say how many words to keep")


def restore_setup(stored: Choices) -> Setup:
    """From a model file. Raises KeyError, TypeError or ValueError if it makes no sense."""
    values: dict[str, Any] = {}
    for name, value in dict(stored).items():
        setting = SETTINGS[name]
        if isinstance(setting.default, tuple):
            values[name] = tuple(map(str, value))
        elif value != setting.default:
            try:
                values[name] = setting.metadata["parse"](str(value).lower())
            except ValueError:
                raise ValueError(f"another kind of {name}") from None
    return Setup(**values)


def parse(name: str, text: str) -> tuple[str, Any]:
    """A setting's proper name and its value, from what a user typed."""
    key = name.strip().lstrip("-").replace("-", "_")
    if key != "preset" and key not in SETTINGS:
        known = ", ".join(["preset", *SETTINGS]).replace("_", "-")
        raise UsageError(f"no setting is called {name!r}", f"there are {known}")
    reader = _one_of(*PRESETS) if key == "preset" else SETTINGS[key].metadata["parse"]
    try:
        return key, reader(text.strip())
    except ValueError as error:
        raise UsageError(f"{key.replace('_', '-')} takes {error}, not {text!r}") from None


def parse_choices(text: str) -> dict[str, Any]:
    """From a phrase such as "multinomial smoothing=0.1 pairs=yes"."""
    choices = {}
    for word in text.split():
        name, equals, value = word.partition("=")
        if not equals:
            name, value = "preset" if word in PRESETS else "learner", word
        key, choices[key] = parse(name, value)
    return choices


def is_default(setup: Setup) -> bool:
    """Whether it asks for nothing that the filter's own model cannot do."""
    return setup == resolve({"seed": setup.seed, "training_fraction": setup.training_fraction})
