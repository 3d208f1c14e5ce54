"""Every setting, with its default."""

import os
from dataclasses import dataclass, field, fields
from typing import Literal

from classifier.lessons.users import Users
from classifier.scoring.verdict import DEFAULT_THRESHOLD
from milter.settings.accounts import Account
from milter.settings.blocklists import Blocklist

LISTENERS = (
    "smtp",
    "lmtp",
    "milter",
    "spamd",
    "metrics",
    "web",
)  # the settings that hold an address
SYSTEM_STATE = "/var/lib/hamwise"


def _state_folder() -> str:
    # systemd separates several state folders with colons.
    chosen = os.environ.get("HAMWISE_STATE") or os.environ.get("STATE_DIRECTORY", "").split(":")[0]
    if chosen:
        return os.path.expanduser(chosen)
    base = os.environ.get("XDG_STATE_HOME")
    # Root and the service's own account must teach the model that the service scores with.
    if not base and not os.access(SYSTEM_STATE, os.W_OK):
        base = in_home(".local/state")
    return os.path.join(base, "hamwise") if base else SYSTEM_STATE


def in_home(folder: str) -> str:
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

    # Sender checks
    dns: str = ""  # empty for no look-ups, "system", or a server's address
    trusted_networks: tuple[str, ...] = ("127.0.0.1/32", "::1/128")
    trusted_forwarders: tuple[str, ...] = ()
    blocklists: tuple[Blocklist, ...] = ()

    # Lessons and users
    state: str = field(default_factory=_state_folder)
    store: str = ""  # empty for SQLite in the state folder, or a redis:// or rediss:// URL
    max_lessons_per_user: int = 20_000
    max_store_mb: int = 2048
    layer_cache_mb: int = 8
    settle_after: float = 2 * 24 * 3600
    learn_settled: bool = True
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
    imap: tuple[Account, ...] = ()

    # History and the web page
    history_days: int = 30
    max_history_mb: int = 1024
    web: str = ""
    web_url: str = ""  # where people reach the page, if that is not `web` itself
    web_login: str = ""  # the IMAP server that checks passwords

    # Daemon
    workers: int = 1
    shutdown_timeout: float = 60
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    def users(self) -> Users:
        return Users(self.aliases, self.recipient_delimiter, self.local_domains)


NAMES = frozenset(setting.name for setting in fields(Settings))
