"""A `[[blocklists]]` table of the settings."""

from typing import Any, Literal, NamedTuple

_LOWEST, _HIGHEST = "127.0.0.2", "127.255.254.255"  # other answers are a list's errors


class Blocklist(NamedTuple):
    zone: str
    lists: Literal["clients", "domains"] = "clients"
    answers: tuple[str, ...] = (_LOWEST,)  # each an address, or FIRST-LAST
    weight: float = 3.0  # log odds

    def counts(self, answer: str) -> bool:
        return any(_number(answer) in _range(text) for text in self.answers)


def blocklist_from(table: dict[str, Any]) -> Blocklist:
    """Raises ValueError, whose text follows the name of the setting."""
    found = Blocklist("")._replace(**table)
    labels = str(found.zone).strip(".").split(".")
    if len(labels) < 2 or not all(
        one.isascii() and one.replace("-", "").isalnum() for one in labels
    ):
        raise ValueError('needs a zone, such as "zen.spamhaus.org"')
    if found.lists not in ("clients", "domains"):
        raise ValueError('takes lists = "clients" or "domains"')
    if type(found.weight) not in (int, float) or not 0 <= found.weight <= 20:
        raise ValueError("takes a weight from 0 to 20")
    answers = table.get("answers", found.answers)
    answers = tuple(map(str, answers if isinstance(answers, list | tuple) else [answers]))
    try:
        ranges, allowed = list(map(_range, answers)), _range(f"{_LOWEST}-{_HIGHEST}")
    except ValueError:
        ranges, allowed = [], range(0)
    if not ranges or not all(one and one[0] in allowed and one[-1] in allowed for one in ranges):
        raise ValueError(f'takes answers such as "127.0.0.2-127.0.0.11", up to {_HIGHEST}')
    return found._replace(zone=".".join(labels).lower(), answers=answers)


def _range(text: str) -> range:
    first, _, last = text.partition("-")
    return range(_number(first), _number(last or first) + 1)


def _number(address: str) -> int:
    from ipaddress import IPv4Address  # the pipe filter seldom needs it

    return int(IPv4Address(address.strip()))
