"""One request, with who made it, and the ways to answer it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import jinja2
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from classifier.lessons.users import SITE
from milter.settings import Settings
from milter.web import address, guards, wording
from milter.web.site import Site

COOKIE = "hamwise_session"

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters.update(wording.FILTERS)


class RefusedError(Exception):
    """Becomes an error page."""

    def __init__(self, status: int, title: str, advice: str) -> None:
        super().__init__(title)
        self.status, self.title, self.advice = status, title, advice


@dataclass
class Visit:
    request: Request
    site: Site
    settings: Settings
    form: QueryParams
    viewer: str | None = None  # None until they have signed in

    @property
    def query(self) -> QueryParams:
        return self.request.query_params

    @property
    def cookie(self) -> str:
        return self.request.cookies.get(COOKIE, "")

    @property
    def token(self) -> str:
        return guards.form_token(self.cookie)

    @property
    def admin(self) -> bool:
        return self.viewer == SITE

    @cached_property
    def whose(self) -> str | None:
        """The user whose mail and rules are shown. Only the admin may choose, or see all: None."""
        assert self.viewer is not None
        if not self.admin:
            return self.viewer
        chosen = self.query.get("user", "").strip()
        return self.site.screener.users.name(chosen) if chosen else None

    def may_touch(self, user: str) -> bool:
        return self.admin or user == self.viewer

    @cached_property
    def zone(self) -> tzinfo | None:
        """The browser's time zone if its script has told us, or else None for this host's."""
        try:
            return ZoneInfo(self.request.cookies["hamwise_zone"][:64])
        except (KeyError, ValueError, OSError):
            return None

    @cached_property
    def root(self) -> str:
        return address.sub_path(self.settings.web_url) + "/"

    def url(self, path: str = "", /, **query: object) -> str:
        """One of our pages. It keeps the user whom the admin has chosen."""
        if self.admin:
            query.setdefault("user", self.whose)
        given = urlencode({name: value for name, value in query.items() if value})
        return self.root + path + (given and "?" + given)

    @property
    def here(self) -> str:
        """This page, as `go_back` takes it."""
        path: str = self.request.scope["path"].lstrip("/")
        return f"{path}?{self.query}" if self.query else path

    def back_url(self, back: str) -> str:
        """It cannot lead to another host, whatever `back` holds."""
        path, _, query = back.partition("?")
        if not all(part.isascii() and part.isalnum() for part in path.split("/")):
            path = ""
        return self.root + path + (query and f"?{QueryParams(query)}")

    def go_back(self) -> Response:
        return RedirectResponse(self.back_url(self.form.get("back", "")), 303)

    def go(self, path: str = "", /, **query: object) -> Response:
        return RedirectResponse(self.url(path, **query), 303)

    def show(self, template: str, status: int = 200, /, **values: Any) -> Response:
        notice = self.site.notices.take(self.token) if self.viewer is not None else None
        page = _TEMPLATES.get_template(f"{template}.html")
        return HTMLResponse(page.render(visit=self, url=self.url, notice=notice, **values), status)


Page = Callable[[Visit], Response]
