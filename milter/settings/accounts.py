"""An `[[imap]]` table of the settings, and the URLs that name an IMAP server."""

from typing import Any, NamedTuple

_FORM = "must look like imaps://NAME@HOST or imap://NAME@HOST:PORT, with no password in it"


class ImapUrl(NamedTuple):
    tls: bool  # from the first byte; else STARTTLS
    name: str
    host: str
    port: int

    @property
    def is_loopback(self) -> bool:
        from ipaddress import ip_address  # the pipe filter never needs it

        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"{self.name}@{self.host}" if self.name else self.host


class Account(NamedTuple):
    url: str
    password_file: str = ""
    password_command: str = ""
    token_command: str = ""
    user: str = ""  # whose lessons it teaches; by default, the name in the URL
    authserv_id: str = ""  # the provider's name in its Authentication-Results header

    @property
    def server(self) -> ImapUrl:
        return parse_imap(self.url)

    @property
    def owner(self) -> str:
        return self.user or self.server.name


def parse_imap(text: str) -> ImapUrl:
    """Raises ValueError, whose text follows the name of the setting."""
    from urllib.parse import unquote, urlsplit  # slow to import

    try:
        url = urlsplit(text)
        port = url.port or (993 if url.scheme == "imaps" else 143)
    except ValueError:
        raise ValueError(_FORM) from None
    extra = url.password is not None or url.path.strip("/") or url.query or url.fragment
    if url.scheme not in ("imap", "imaps") or not url.hostname or extra:
        raise ValueError(_FORM)
    return ImapUrl(url.scheme == "imaps", unquote(url.username or ""), url.hostname, port)


def account_from(table: dict[str, Any]) -> Account:
    """Raises ValueError, as `parse_imap` does."""
    if not all(isinstance(value, str) for value in table.values()):
        raise ValueError("takes texts in quotes")
    account = Account("")._replace(**table)
    if not account.server.name:
        raise ValueError(_FORM)
    secrets = account.password_file, account.password_command, account.token_command
    if sum(map(bool, secrets)) != 1:
        raise ValueError("needs one of password_file, password_command and token_command")
    return account
