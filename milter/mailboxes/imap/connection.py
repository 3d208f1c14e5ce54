"""Connecting to an IMAP server and signing in, with the certificate verified.

A refused login raises LoginError and any other failure UnavailableError. Neither holds a secret.
"""

import base64
import ssl
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from imapclient import IMAPClient, exceptions

from classifier.errors import UnavailableError
from milter.settings.accounts import Account, ImapUrl

PATIENCE = 60  # seconds
# RFC 5530: the server's trouble, and not the password's.
_BUSY = ("[UNAVAILABLE]", "[LIMIT]", "[INUSE]")
_PASSING = (*_BUSY, "[SERVERBUG]")


class LoginError(UnavailableError):
    """Trying again soon could get the account locked."""


class _Client(IMAPClient):  # type: ignore[misc]
    def _poll_socket(self, sock: object, timeout: object = None) -> bool:
        """So that `idle_check` also finds news that came in one packet with "+ idling"."""
        return True


def connect(url: ImapUrl, patience: float = PATIENCE) -> IMAPClient:
    """Encrypted, unless the server is on loopback and was named by imap://."""
    with explained(url):
        context = ssl.create_default_context() if url.tls or not url.is_loopback else None
        client = _Client(url.host, url.port, ssl=url.tls, ssl_context=context, timeout=patience)
        try:
            if context and not url.tls:
                client.starttls(context)
        except BaseException:
            close(client)
            raise
        client.normalise_times = False
        return client


def check_password(url: ImapUrl, name: str, password: str) -> None:
    client = connect(url, 40)  # after wrong passwords, Dovecot delays each login by 15 s
    try:
        _sign_in(client, url._replace(name=name), password, is_token=False)
    finally:
        close(client)


def signed_in(account: Account) -> IMAPClient:
    secret, client = _secret(account), connect(account.server)
    try:
        _sign_in(client, account.server, secret, is_token=bool(account.token_command))
    except BaseException:
        close(client)
        raise
    return client


def close(client: IMAPClient) -> None:
    """At once. Never with CLOSE, which expunges what others have marked as deleted."""
    with suppress(OSError):
        client.socket().settimeout(0.2)
        with suppress(exceptions.IMAPClientError):
            client.logout()
    with suppress(OSError):
        client.shutdown()


def ends_all(error: Exception) -> bool:
    """Whether the connection is lost or throttled, rather than one command refused."""
    return isinstance(error, exceptions.IMAPClientAbortError) or "throttled" in str(error).lower()


def is_busy(error: Exception) -> bool:
    """Whether the server says that the trouble is its own, and will pass."""
    return "throttled" in str(error).lower() or any(code in str(error) for code in _BUSY)


@contextmanager
def explained(url: ImapUrl) -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        remedy = "use the name on its certificate, or add its issuer to the system's trusted ones"
        raise UnavailableError(f"{url}: {error.verify_message}", remedy) from None
    except (OSError, EOFError, exceptions.IMAPClientError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or str(error)[:200]
        raise UnavailableError(f"{url}: {cause}", "check the url and the network") from None


def _sign_in(client: IMAPClient, url: ImapUrl, secret: str, *, is_token: bool) -> None:
    if not (url.name + secret).isprintable() or not (url.name and secret):
        raise LoginError(f"{url}: the name or password is not one line of text", "correct it")
    with explained(url):
        if b"AUTH" in client.welcome.split()[1]:
            raise UnavailableError(
                f"{url} lets anyone in", "name a server that asks for a password"
            )
        try:
            if is_token:
                client.oauth2_login(url.name, secret)
            elif client.has_capability("AUTH=PLAIN"):  # LOGIN cannot carry other letters than ASCII
                client.plain_login(url.name, secret)
            else:
                client.login(_quoted(url.name), secret)
        except exceptions.LoginError as error:
            said = str(error).replace(secret, "...")
            said = said.replace(base64.b64encode(secret.encode()).decode(), "...")[:200]
            dropped = isinstance(error.__context__, exceptions.IMAPClientAbortError)
            if dropped or any(code in said for code in _PASSING):
                raise UnavailableError(f"{url}: {said}", "try again later") from None
            remedy = "check the name and the password; many providers want an app password"
            raise LoginError(f"{url} refused the login: {said}", remedy) from None


def _quoted(name: str) -> str:
    """imaplib quotes the password, but not the name."""
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _secret(account: Account) -> str:
    command = account.token_command or account.password_command
    try:
        if command:
            done = subprocess.run(
                command, shell=True, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE
            )
            if done.returncode:  # what it printed may hold the secret
                raise OSError(0, f"its command ended with status {done.returncode}")
        data = done.stdout if command else Path(account.password_file).read_bytes()
        return data.decode("utf-8-sig").strip("\r\n").partition("\n")[0].removesuffix("\r")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    except subprocess.TimeoutExpired:
        cause = "its command gave no answer"
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text"
    remedy = "try the file or the command as the account that hamwise runs as"
    raise LoginError(f"{account.server}: cannot get the password: {cause}", remedy)
