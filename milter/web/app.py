"""The routes, and the one way by which a request comes to its page.

Only the routes in `_OPEN` answer someone who has not signed in. Only POST changes mail or rules.
"""

import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from urllib.parse import unquote

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders, QueryParams
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from classifier.errors import HamwiseError
from classifier.text import printable
from milter.web import address, guards
from milter.web.pages import entering, mail, overview, rules, strictness
from milter.web.site import Site
from milter.web.visit import Page, RefusedError, Visit

log = logging.getLogger(__name__)

_MAX_FORM_BYTES = 32 * 1024

_OPEN: dict[tuple[str, str], Page] = {
    ("GET", "/enter"): entering.follow_link,
    ("POST", "/enter"): entering.use_link,
    ("GET", "/signin"): entering.ask_password,
    ("POST", "/signin"): entering.check_password,
}
PRIVATE: dict[tuple[str, str], Page] = {
    ("POST", "/signout"): entering.sign_out,
    ("GET", "/"): mail.recent,
    ("GET", "/review"): mail.review,
    ("GET", "/message/{id}"): mail.message,
    ("POST", "/correct"): mail.correct,
    ("POST", "/undo"): mail.undo,
    ("GET", "/rules"): rules.show,
    ("POST", "/rules"): rules.change,
    ("GET", "/strictness"): strictness.show,
    ("POST", "/strictness"): strictness.change,
    ("GET", "/overview"): overview.show,
    ("GET", "/health"): overview.health,
}


def application(site: Site) -> ASGIApp:
    routes = [
        Route(path, _endpoint(site, page, private=pages is PRIVATE), methods=[method])
        for pages in (_OPEN, PRIVATE)
        for (method, path), page in pages.items()
    ]
    static = Mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    missing = _endpoint(site, _missing, private=False)

    async def not_routed(request: Request, error: Exception) -> Response:
        return await missing(request)

    app = Starlette(
        routes=[*routes, static], exception_handlers=dict.fromkeys((404, 405), not_routed)
    )
    app.router.redirect_slashes = False  # it would build a URL without the sub-path

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(guards.HEADERS)
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
            await send(message)

        settings = site.screener.settings
        if not guards.host_is_ours(Request(scope), settings):
            text = "This page does not answer to that host name. Its admin can set web_url to it.\n"
            return await PlainTextResponse(text, 400)(scope, receive, send_with_headers)
        # A reverse proxy may pass the sub-path on or cut it off.
        prefix = unquote(address.sub_path(settings.web_url))
        if (scope["path"] + "/").startswith(prefix + "/"):
            scope["path"] = scope["path"].removeprefix(prefix) or "/"
        return await app(scope, receive, send_with_headers)

    return guarded


def _endpoint(site: Site, page: Page, private: bool) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        body = b""
        try:
            async for piece in request.stream():
                if len(body := body + piece) > _MAX_FORM_BYTES:
                    return PlainTextResponse("The form is too large.\n", 413)
        except ClientDisconnect:
            return Response(status_code=400)
        visit = Visit(request, site, site.screener.settings, QueryParams(body))
        return await run_in_threadpool(_answer, visit, page, private)

    return endpoint


def _answer(visit: Visit, page: Page, private: bool) -> Response:
    try:
        if visit.cookie:
            visit.viewer = visit.site.sessions.user_of("session", visit.cookie)
        if private and visit.viewer is None:
            return entering.turn_away(visit)
        if visit.request.method == "POST":
            ours = not private or guards.token_fits(visit.form.get("token", ""), visit.cookie)
            if not ours or guards.is_cross_site(visit.request, visit.settings):
                advice = "The form came from another site, or from before you last signed in."
                raise RefusedError(403, "Nothing was changed", advice)
        return page(visit)
    except RefusedError as error:
        return visit.show("error", error.status, title=error.title, advice=error.advice)
    except HamwiseError as error:
        log.error("web: %s", printable(str(error)))
        # The cause names paths and hosts, which are the admin's business.
        advice = str(error) if visit.admin else "Try again soon. If this goes on, tell your admin."
        return visit.show("error", 503, title="That did not work just now", advice=advice)
    except Exception:
        log.exception("web: %s failed", page.__name__)
        advice = "The fault is ours, and is in the server's log. Your mail is not affected."
        return visit.show("error", 500, title="Something went wrong", advice=advice)


def _missing(visit: Visit) -> Response:
    raise RefusedError(404, "There is no such page", "The address may be mistyped, or out of date.")
