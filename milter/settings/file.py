"""Reading the settings file, and checking each value against its type and range.

Whatever is wrong raises SettingsError, which names the key and what it should be.
"""

import os
import re
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from classifier.errors import SettingsError
from milter.settings.accounts import account_from, parse_imap
from milter.settings.addresses import parse_address, parse_relay, parse_resolver
from milter.settings.blocklists import blocklist_from
from milter.settings.schema import LISTENERS, Settings

_TYPES: dict[str, Any] = {setting.name: setting.type for setting in fields(Settings)}
_PATHS = {"model", "topic_model", "state", "maildir", "password_file"}
_MAY_HOLD_PASSWORDS = {"store", "imap", "blocklists", "web_login"}
_TABLES = {"imap": account_from, "blocklists": blocklist_from}
_SYNTAX = 'write each setting as key = "value", with plain spaces and straight quotes'
_DAY = 24 * 60 * 60
_RANGES: dict[str, tuple[float, float]] = {
    "threshold": (0.5, 1),
    "reject_above": (0.5, 1),
    "quarantine_above": (0.5, 1),
    "max_lessons_per_user": (1, 10**8),
    "max_store_mb": (1, 10**8),
    "layer_cache_mb": (0, 10**6),
    "max_message_bytes": (1, 2**31),
    "max_connections": (1, 10**6),
    "idle_timeout": (0.01, _DAY),
    "relay_timeout": (0.01, _DAY),
    "rescan_interval": (0.01, 30 * _DAY),
    "settle_after": (0, 365 * _DAY),
    "history_days": (0, 3650),
    "max_history_mb": (1, 10**8),
    "workers": (1, 256),
    "shutdown_timeout": (0, _DAY),
}


def _text(value: object) -> bool:
    return isinstance(value, str) and value.isprintable()


# bool is an int to Python, hence type() and not isinstance().
_KINDS: dict[Any, tuple[str, Callable[[Any], bool]]] = {
    str: ("one line of text in quotes", _text),
    bool: ("true or false", lambda v: type(v) is bool),
    int: ("a whole number without quotes", lambda v: type(v) is int),
    float: ("a number without quotes", lambda v: type(v) in (int, float)),
    float | None: ("a number without quotes", lambda v: type(v) in (int, float)),
    tuple[str, ...]: ("a list of texts", lambda v: type(v) is tuple and all(map(_text, v))),
    dict[str, str]: (
        'a table of lines like "name" = "text", which comes after all other settings',
        lambda v: type(v) is dict and all(map(_text, v.values())),
    ),
}


def read(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return checked(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.parent)
    except OSError as error:
        raise SettingsError(f"cannot read the settings {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path} is not UTF-8 text", "save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"{path}: {error}", _SYNTAX) from error
    except SettingsError as error:
        raise SettingsError(f"{path}: {error.cause}", error.remedy) from error


def checked(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The values as Settings holds them. Relative paths start from `folder`."""
    values = {}
    for key, value in table.items():
        if key not in _TYPES:
            raise SettingsError(f"unknown setting {key!r}", _suggestion(key, value))
        try:
            value = _typed(key, value)
            _check(key, value)
        except ValueError as error:
            shown = "" if key in _MAY_HOLD_PASSWORDS else f", not {value!r:.60}"
            raise SettingsError(f"{key} {error}{shown}") from error
        values[key] = _anchored(key, value, folder)
    return values


def _suggestion(key: str, value: object) -> str:
    from difflib import get_close_matches

    if close := get_close_matches(key.lower(), _TYPES, n=1, cutoff=0.75):
        return f"did you mean {close[0]!r}?"
    if isinstance(value, dict):
        return f"remove the line [{key}]: the sections are [aliases], [[imap]] and [[blocklists]]"
    return "docs/settings.md lists them all"


def _typed(key: str, value: Any) -> Any:
    kind = _TYPES[key]
    if key in _TABLES:
        return _tables(key, value)
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise ValueError("must be one of " + ", ".join(f'"{v}"' for v in get_args(kind)))
        return value
    if key in LISTENERS and type(value) is int:
        value = str(value)
    if get_origin(kind) is tuple and isinstance(value, str | list):
        value = tuple(value) if isinstance(value, list) else (value,) * bool(value)
    description, fits = _KINDS[kind]
    if not fits(value):
        raise ValueError(f"must be {description}")
    return value


def _tables(key: str, tables: object) -> tuple[Any, ...]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise ValueError(f"must be written as [[{key}]], with its keys on the lines below")
    keys = get_args(_TYPES[key])[0]._fields
    if strays := sorted({name for table in tables for name in table} - set(keys)):
        raise ValueError(
            f"has no key {strays[0]!r}: it takes {', '.join(keys)}, and other settings come first"
        )
    return tuple(map(_TABLES[key], tables))


def _check(key: str, value: Any) -> None:
    if key in _RANGES:
        low, high = _RANGES[key]
        if not low <= value <= high:
            raise ValueError(f"must be from {low:,} to {high:,}")
    elif key in LISTENERS and value:
        parse_address(value)
    elif key == "relay" and value:
        parse_relay(value)
    elif key == "web_login" and value:
        parse_imap(value)
    elif key == "web_url" and value and not re.fullmatch(r"https?://[^\s/?#@]+[^\s?#]*", value):
        raise ValueError("must look like https://HOST or https://HOST/PATH")
    elif key == "imap" and len({account.server for account in value}) < len(value):
        raise ValueError("names one account twice")
    elif key == "dns" and value not in ("", "system"):
        parse_resolver(value)
    elif key == "socket_mode" and not 0 <= value <= 0o777:
        raise ValueError("must be an octal mode such as 0o660")
    elif key == "state" and not value:
        raise ValueError("must name a folder")
    elif key == "store" and value and not value.startswith(("redis://", "rediss://", "unix://")):
        raise ValueError('must be "" or start with redis://, rediss:// or unix://')
    elif key == "aliases" and (misplaced := sorted(value.keys() & _TYPES.keys())):
        raise ValueError(f"must come after all other settings, such as {misplaced[0]}")
    elif key in ("allowed_networks", "trusted_networks"):
        from ipaddress import ip_network

        try:
            for network in value:
                ip_network(network, strict=False)
        except ValueError:
            raise ValueError('must hold networks such as "192.0.2.0/24"') from None


def _anchored(key: str, value: Any, folder: Path) -> Any:
    """Paths made absolute, so that the daemon and a command agree wherever each was started."""
    if key == "imap":
        return tuple(
            one._replace(password_file=_anchored("password_file", one.password_file, folder))
            for one in value
        )
    if isinstance(value, tuple) and key in _PATHS:
        return tuple(_anchored(key, item, folder) for item in value)
    may_be_path = key == "relay" or (key in LISTENERS and "/" in value)
    is_path = key in _PATHS or (may_be_path and ":/" not in value)
    if not is_path or not value or (key, value) == ("model", "none"):
        return value
    return os.path.join(folder.absolute(), os.path.expanduser(value))
