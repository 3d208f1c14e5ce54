"""Small made-up mail whose classes differ in their words."""

import random

_WORDS = {
    "ham": "agenda minutes patch review lunch budget draft release meeting notes".split(),
    "spam": "jackpot pills winner lottery casino prize claim bargain replica million".split(),
}
_COMMON = "the of and to for with this that please today your our".split()


def message(label, number=0):
    words = random.Random(f"{label}{number}").choices(_WORDS[label] + _COMMON, k=44)
    head = f"From: sender{number}@example.org\nSubject: {' '.join(words[:4])}\n"
    return f"{head}\n{' '.join(words[4:])}\n".encode()


def write_corpus(folder, count=20):
    """A folder of ham*/spam* files and an index of them, which is returned."""
    folder.mkdir(exist_ok=True, parents=True)
    names = [(label, f"{label}{n:04}.eml", n) for n in range(count) for label in _WORDS]
    for label, name, number in names:
        (folder / name).write_bytes(message(label, number))
    (folder / "all.index").write_text("".join(f"{label} {name}\n" for label, name, _ in names))
    return folder / "all.index"
