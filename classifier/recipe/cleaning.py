"""Removing what tells one corpus from another, so that the model cannot learn the source."""

import random
import re
import zlib
from collections.abc import Callable

from classifier.mail.message import Message

# Left by archives and by those who collected the mail.
_TRACES = re.compile(
    r"\[\[alternative HTML version deleted\]\]|(?<!-)-++ (?:next part|próxima parte) -+.{0,250}"
    r"|[^\n]{0,5}Loading modern TOML[^\n]*|\[R(?:-es)?\]"
    r"|(?<!_)_{20,}+\s*+\S++ mailing list.{0,330}?(?:/listinfo/\S+|-leave@\S+)",
    re.DOTALL,
)
_PLACEHOLDERS = re.compile(
    r"\{\{.{0,80}?\}\}|\$?\{\w{1,40}\}|\*\|\w+\|\*|\[?redacted\]?(?!@|\.com)|\ufffd+|<domain>"
    r"|Qplexity|YourCompany",
    re.IGNORECASE,
)
# Anyone can write these, so they are dealt out anew, to ham and spam alike, and earn no weight.
_ANSWERS = re.compile(r"^(?:\s*(?:re|fwd?|aw|wg|sv|tr|rv|res|enc|回复|答复)\s*[:：])+\s*", re.I)
# For blanked addresses, and for the recipient of the model-written examples.
_STAND_INS = re.compile(
    r"\b(?:example(?=\.(?:org|com|net|jp))|user(?=@)|[Ll]archmere|[Ss]am\b(?!['’]s)|Ellery)"
)
_LIST_ID = re.compile(r"<([\w-]+)\.([\w.-]+)>")


def as_sent(message: Message) -> Message:
    """Undoes what an archive did to addresses: defanged links and a scrambled sender."""
    scrambled = "(" in message.sender and "<" not in message.sender and "." not in _host(message)
    message = _changed(
        message, lambda text: text.replace("hxxp", "http").replace("[.]", ".").replace("[@]", "@")
    )
    return message._replace(sender="") if scrambled else message


def neutral(message: Message) -> Message:
    """Also blanks placeholders, the collectors' traces and the name of the list."""
    message = _changed(as_sent(message), lambda t: _PLACEHOLDERS.sub(" ", _TRACES.sub(" ", t)))
    if names := _LIST_ID.search(message.headers.get(b"list-id", b"").decode("latin-1")):
        name, host = (re.compile(re.escape(part), re.IGNORECASE) for part in names.groups())
        message = _changed(message, lambda text: name.sub("user", host.sub("example.org", text)))
    chance = random.Random(zlib.crc32(message.text.encode(errors="replace")))
    prefix = chance.choices(("", "Re: ", "RE: ", "Fwd: "), (12, 6, 1, 1))[0]
    message = message._replace(subject=prefix + _ANSWERS.sub("", message.subject))
    return _with_made_up_names(message, chance.choice)


def _with_made_up_names(message: Message, choose: Callable[[str], str]) -> Message:
    """Spam names its recipient more often, so one stand-in for all would come to mean spam."""
    made_up: dict[str, str] = {}

    def other(found: re.Match[str]) -> str:
        word = "".join(choose("bdfgklmnprstvz") + choose("aeiou") for _ in range(3))
        word = made_up.setdefault(found[0].lower(), word)
        return word.title() if found[0].istitle() else word

    return _changed(message, lambda text: _STAND_INS.sub(other, text))


def _host(message: Message) -> str:
    return message.sender.partition(" ")[0].partition("@")[2]


def _changed(message: Message, change: Callable[[str], str]) -> Message:
    return message._replace(
        subject=change(message.subject),
        text=change(message.text),
        links=[(change(target), change(shown)) for target, shown in message.links],
    )
