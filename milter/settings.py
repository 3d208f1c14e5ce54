"""Every setting, with its default, and where the file and the state are found.

Flags win over the file. A bad file or value raises SettingsError, which names the key at fault.
The pipe filter imports this once per message, so the heavier imports wait until they are needed.
"""

import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from classifier.lessons.users import Users
from classifier.verdict import DEFAULT_THRESHOLD

if TYPE_CHECKING:
    from classifier.model import Model
    from classifier.scorer import Scorer

DOORS = ("smtp", "lmtp", "milter", "spamd", "metrics")  # the settings that hold an address
SYSTEM_STATE = "/var/lib/hamwise"

Address = str | tuple[str, int]  # a socket's path, or a host and a port


def _state_folder() -> str:
    # systemd separates several state folders with colons.
    chosen = os.environ.get("HAMWISE_STATE") or os.environ.get("STATE_DIRECTORY", "").split(":")[0]
    if chosen:
        return os.path.expanduser(chosen)
    base = os.environ.get("XDG_STATE_HOME")
    # Root and the service's own account must teach the model that the service scores with.
    if not base and not os.access(SYSTEM_STATE, os.W_OK):
        base = _in_home(".local/state")
    return os.path.join(base, "hamwise") if base else SYSTEM_STATE


def _in_home(folder: str) -> str:
    """Empty for an account with no home, as in a container, where "~" would be a relative path."""
    home = os.path.expanduser("~")
    return "" if home == "~" else os.path.join(home, folder)


@dataclass(frozen=True)
class Settings:
    # Scoring
    model: str = ""  # empty for the shipped model, "none" for a blank one
    topic_model: str = ""
    threshold: float = DEFAULT_THRESHOLD
    authserv_id: str = ""  # whose Authentication-Results header is believed
    on_error: Literal["pass", "defer"] = "pass"
    subject_tag: str = ""
    reject_above: float | None = None
    quarantine_above: float | None = None

    # Lessons and users
    state: str = field(default_factory=_state_folder)
    store: str = ""  # empty for SQLite in the state folder, or a redis:// or rediss:// URL
    max_lessons_per_user: int = 20_000
    max_store_mb: int = 2048
    layer_cache_mb: int = 8
    aliases: dict[str, str] = field(default_factory=dict)
    recipient_delimiter: str = "+"
    local_domains: tuple[str, ...] = ()  # bob@ any of these is the user bob

    # Doors
    smtp: str = ""
    lmtp: str = ""
    relay: str = ""
    milter: str = ""
    spamd: str = ""
    metrics: str = ""
    allowed_networks: tuple[str, ...] = ("127.0.0.0/8", "::1/128")
    socket_mode: int = 0o660
    hostname: str = ""
    max_message_bytes: int = 64 * 1024 * 1024
    max_connections: int = 500
    idle_timeout: float = 300
    relay_timeout: float = 90  # under the 100 s that Postfix waits for a before-queue filter
    scan_authenticated: bool = False
    spamd_tell_over_tcp: bool = False
    spamd_trusted_accounts: tuple[str, ...] = ()  # local accounts that may speak for any user

    # Watcher
    maildir: tuple[str, ...] = ()
    maildir_user: str = ""  # a template that names the user of each watched Maildir
    move_spam: bool = True
    junk_folders: tuple[str, ...] = ()  # besides the usual names
    trash_folders: tuple[str, ...] = ()
    rescan_interval: float = 300
    dry_run: bool = False

    # Daemon
    workers: int = 1
    shutdown_timeout: float = 60
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    def users(self) -> Users:
        return Users(self.aliases, self.recipient_delimiter, self.local_domains)

    def scorer(self, model: "Model") -> "Scorer":
        from classifier.scorer import Scorer

        return Scorer(
            model,
            self.state,
            threshold=self.threshold,
            authserv_id=self.authserv_id,
            cache_mb=self.layer_cache_mb,
        )


NAMES = frozenset(setting.name for setting in fields(Settings))


def find(chosen: str | None = None) -> Path | None:
    """The settings file in force, if there is one."""
    if chosen := chosen or os.environ.get("HAMWISE_CONFIG"):
        return Path(os.path.expanduser(chosen))
    folders = filter(None, (os.environ.get("XDG_CONFIG_HOME") or _in_home(".config"), "/etc"))
    places = (os.path.join(folder, "hamwise", "hamwise.toml") for folder in folders)
    return next((Path(place) for place in places if os.path.exists(place)), None)


def load(chosen: str | None = None, **flags: Any) -> Settings:
    """The settings from the file, overridden by those flags that are not None."""
    given = {name: value for name, value in flags.items() if value is not None}
    path = find(chosen)
    if path is None and not given:
        return Settings()
    from milter.settings_file import checked, read

    return Settings(**(read(path) if path else {}) | checked(given, Path()))


def parse_address(text: str) -> Address:
    """`host:port`, `[v6]:port` or a path. A bare port or `:port` is on loopback."""
    if "/" in text and ":/" not in text:  # Postfix's own unix:/path is not a path
        return text
    host, _, port = text.rpartition(":")
    bare_v6 = ":" in host and not host.startswith("[")
    if bare_v6 or not port.isdecimal() or int(port) > 65535:
        raise ValueError("must be PORT, HOST:PORT, [IPV6]:PORT or a socket's path with a /")
    return host.strip("[]") or "127.0.0.1", int(port)
