"""Where people reach the page."""

from urllib.parse import urlsplit

from classifier.errors import SettingsError
from milter.settings.addresses import parse_address

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def front_page(web_url: str, listening: list[str]) -> str:
    """The page's URL, without its last slash. `listening` holds the addresses of its sockets."""
    if web_url:
        return web_url.rstrip("/")
    for address in map(parse_address, listening):
        if isinstance(address, tuple):
            host = _ANY_ADDRESS.get(address[0], address[0])
            return f"http://[{host}]:{address[1]}" if ":" in host else f"http://{host}:{address[1]}"
    if listening:
        raise SettingsError(
            f"the page listens on {listening[0]}, which a browser cannot open",
            "set web_url to the address at which your web server offers it",
        )
    raise SettingsError(
        "the web page is not turned on", "start it with `hamwise serve --web 127.0.0.1:10030`"
    )


def sub_path(web_url: str) -> str:
    """Such as "/hamwise", or empty."""
    return urlsplit(web_url).path.rstrip("/")
