"""Signing in, with a link or a mail password, and signing out."""

import logging
import re
import socket
import ssl

from starlette.responses import Response

from classifier.errors import HamwiseError
from classifier.lessons.users import Users
from classifier.text import printable
from milter.mailboxes.imap import connection
from milter.settings.accounts import parse_imap
from milter.web import attempts, guards, sessions
from milter.web.visit import COOKIE, Visit

log = logging.getLogger(__name__)

_PREVIEWERS = re.compile(r"bot\b|preview|facebookexternalhit|whatsapp|synapse", re.IGNORECASE)
_LINK_IS_SPENT = (
    "That link has been used or has expired. Each works once, within"
    f" {sessions.LINK_SECONDS // 60} minutes."
)
_NEVER_ASKED = (ConnectionRefusedError, socket.gaierror, ssl.SSLCertVerificationError)
_CANNOT_CHECK = "The mail server cannot check passwords just now. Try again soon."
_TAGGED = (
    "Give your address without a tag. If this is its whole name, ask your admin to list it under"
    " aliases."
)
_TOO_MANY = f"Too many wrong tries. Wait {attempts.WINDOW_SECONDS // 60} minutes, then try again."


def turn_away(visit: Visit) -> Response:
    if visit.request.method == "POST":
        return _form(visit, 403, "You had been signed out, so nothing was changed.")
    return visit.go("signin", back=visit.here)


def follow_link(visit: Visit) -> Response:
    """Signs in at once if a person opened the link, and otherwise asks for a press of a button.

    So a chat program's preview does not use the link up, and another site cannot sign a browser in
    to an account of its choice unnoticed.
    """
    key, headers = visit.query.get("key", ""), visit.request.headers
    if not (
        visit.request.method == "HEAD"
        or "sec-purpose" in headers  # a prefetch
        or guards.is_cross_site(visit.request, visit.settings)
        or _PREVIEWERS.search(headers.get("user-agent", ""))
    ):
        return _use(visit, key)
    if (user := visit.site.sessions.user_of("link", key)) is None:
        return _form(visit, 403, _LINK_IS_SPENT)
    return visit.show("enter", key=key, user=user)


def use_link(visit: Visit) -> Response:
    return _use(visit, visit.form.get("key", ""))


def ask_password(visit: Visit) -> Response:
    return _form(visit) if visit.viewer is None else visit.go()


def check_password(visit: Visit) -> Response:
    if not _takes_passwords(visit):
        return _form(visit, 403)
    name, password = visit.form.get("name", "").strip(), visit.form.get("password", "")
    if not (name and password):
        return _form(visit, 400, "Give both your address and your password.")
    settings = visit.settings
    user, client = visit.site.screener.users.name(name), guards.client_of(visit.request, settings)
    # Whoever holds an account called ann+old or ann-marie is not Ann, unless an alias says so.
    if user != Users(settings.aliases, "", settings.local_domains).name(name):
        return _form(visit, 403, _TAGGED)
    if not (attempt := visit.site.attempts.begin(user, client)):
        refusal = _form(visit, 429, _TOO_MANY)
        refusal.headers["Retry-After"] = str(attempts.WINDOW_SECONDS)
        return refusal
    # Mail servers stall guessers, who must not tie up the threads that serve everybody else.
    if not visit.site.checking.acquire(blocking=False):
        visit.site.attempts.withdraw(attempt)
        return _form(visit, 503, _CANNOT_CHECK)
    try:
        connection.check_password(parse_imap(visit.settings.web_login), name, password)
    except connection.LoginError:
        log.warning("web: wrong password from %s", client)
        return _form(visit, 403, "That address and password do not match.")
    except HamwiseError as error:
        # Any other failure counts, since falling silent can be a server's way of saying no.
        if isinstance(error.__context__, _NEVER_ASKED):
            visit.site.attempts.withdraw(attempt)
        log.error("web: cannot check a password: %s", printable(str(error)))
        return _form(visit, 503, _CANNOT_CHECK)
    finally:
        visit.site.checking.release()
    visit.site.attempts.withdraw(attempt)
    return _admit(visit, user)


def sign_out(visit: Visit) -> Response:
    visit.site.sessions.use_up("session", visit.cookie)
    visit.viewer = None
    return _with_cookie(visit, visit.go("signin"), "", 0)


def _use(visit: Visit, key: str) -> Response:
    user = visit.site.sessions.use_up("link", key)
    return _form(visit, 403, _LINK_IS_SPENT) if user is None else _admit(visit, user)


def _admit(visit: Visit, user: str) -> Response:
    visit.site.sessions.use_up("session", visit.cookie)
    secret = visit.site.sessions.new_session(user)
    return _with_cookie(visit, visit.go_back(), secret, sessions.SESSION_SECONDS)


def _with_cookie(visit: Visit, response: Response, secret: str, seconds: int) -> Response:
    secure = guards.is_https(visit.settings)
    path = visit.root.rstrip("/") or "/"
    response.set_cookie(COOKIE, secret, seconds, path=path, secure=secure, httponly=True)
    return response


def _takes_passwords(visit: Visit) -> bool:
    return bool(visit.settings.web_login) and guards.is_private(visit.request, visit.settings)


def _form(visit: Visit, status: int = 200, problem: str = "") -> Response:
    return visit.show(
        "signin",
        status,
        problem=problem,
        takes_passwords=_takes_passwords(visit),
        name=visit.form.get("name", ""),
        back=visit.form.get("back") or visit.query.get("back", ""),
    )
