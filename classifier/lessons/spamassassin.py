"""The rules in SpamAssassin's local.cf or user_prefs, as Mail::SpamAssassin::Conf defines them.

What has no equal here is named, never guessed at.
"""

import codecs
import math
import re
from dataclasses import dataclass, field

from classifier.errors import UsageError
from classifier.lessons.rules import Rule, pattern_of

MAX_BYTES = 8 * 1024 * 1024
_COMMENT = re.compile(r"(?<!\\)#.*")
_SETTING = re.compile(r"([\w-]*)[\s=:,;|]*(.*)")
_LIST = re.compile(r"(un)?(?:(white|welcome)|black|block)list_from")
_CONDITIONAL = re.compile(r"(?:def_)?(?:white|welcome)list_(?:auth|from_(?:rcvd|spf|dkim))")
_ITEM = re.compile(r"""[^\s,;|"']+(?:'[^\s,;|"']+)*""")


@dataclass
class Imported:
    rules: dict[Rule, None] = field(default_factory=dict)  # in the order of the file
    required_score: float | None = None
    skipped: list[tuple[int, str, str]] = field(default_factory=list)  # line, text and reason

    def winners(self) -> list[Rule]:
        """What is on both lists is allowed: in SpamAssassin the two cancel out."""
        return [
            rule
            for rule in self.rules
            if rule.action == "allow" or Rule("allow", rule.pattern) not in self.rules
        ]


def read(data: bytes) -> Imported:
    imported, in_else = Imported(), list[bool]()
    for number, line in enumerate(re.split(r"\r\n|[\r\n]", _decoded(data)), 1):
        line = _COMMENT.sub("", line).replace("\\#", "#").strip().lstrip("\ufeff\"'")
        setting = _SETTING.match(line)
        assert setting
        name, value = setting[1].lower().replace("-", "_"), setting[2]
        if name in ("if", "ifplugin"):
            in_else.append(False)
        elif name in ("else", "endif") and in_else:
            in_else[-1:] = [True] if name == "else" else []
        elif name or value:
            problems = [(line, "it is under an else")] if True in in_else[-20:] else None
            for text, reason in problems or _take(imported, name, value, line):
                imported.skipped.append((number, text[:200], reason))
    return imported


def _take(imported: Imported, name: str, value: str, line: str) -> list[tuple[str, str]]:
    """Returns what it left out, and why."""
    if name in ("required_score", "required_hits"):
        try:
            score = float(value.strip(" \t\"',;|").replace(",", "."))
        except ValueError:
            score = math.nan
        if not math.isfinite(score):
            return [(line, "the score is no number")]
        imported.required_score = score
        return []
    if _CONDITIONAL.fullmatch(name):
        return [(line, "a rule here would also hold for mail that is not verified")]
    if not (kind := _LIST.fullmatch(name)):
        return [(line, "hamwise has no such setting")]
    items = _ITEM.findall(value)
    left_out = [] if items else [(line, "it names no address")]
    for item in items:
        try:
            rule = Rule("allow" if kind[2] else "block", pattern_of(item))
        except UsageError:
            left_out.append((f"{name} {item}", "it is no address, domain or pattern"))
            continue
        if not kind[1]:
            imported.rules[rule] = None
        elif rule in imported.rules:
            del imported.rules[rule]
        else:
            left_out.append((f"{name} {item}", "no earlier line lists it"))
    return left_out


def _decoded(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")
