"""Which user an address or a login name stands for. Scoring and teaching both ask here."""

from collections.abc import Iterable, Mapping

SITE = ""  # the user whose lessons count for everyone


class Users:
    def __init__(
        self,
        aliases: Mapping[str, str] | None = None,
        delimiter: str = "+",
        local_domains: Iterable[str] = (),
    ) -> None:
        """Each character of `delimiter` starts a tag, as in Postfix's recipient_delimiter."""
        self._delimiter = delimiter
        self._local_domains = {_folded(domain).strip("@.") for domain in local_domains}
        self._aliases = {
            self._plain(alias): self._plain(user) for alias, user in (aliases or {}).items()
        }

    def name(self, address: str) -> str:
        """The same for every spelling of one user. A name stands for itself."""
        name = self._plain(address)
        passed: list[str] = []
        while name not in passed:
            passed.append(name)
            name = self._aliases.get(name) or self._untagged(name)
        return min(passed[passed.index(name) :])  # aliases that form a ring are one user

    def for_recipients(self, addresses: Iterable[str]) -> str:
        """One verdict serves all recipients, so only a sole user's own lessons may shape it."""
        names = set(map(self.name, addresses))
        return names.pop() if len(names) == 1 else SITE

    def _plain(self, address: str) -> str:
        address = _folded(address)
        bare = address.replace('"', "").strip("<> \t")
        local, at, domain = bare.rpartition("@")
        if at:
            domain = domain.rstrip(". ")
            bare = local.strip("<> \t") if domain in self._local_domains else f"{local}@{domain}"
        return bare or address  # "<>" must not speak for the site

    def _untagged(self, name: str) -> str:
        local, at, domain = name.rpartition("@") if "@" in name else (name, "", "")
        for delimiter in self._delimiter:
            local = local[:1] + local[1:].partition(delimiter)[0]
        return self._plain(local + at + domain)


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    import unicodedata

    # Bytes that were not UTF-8 arrive as surrogates, which no store takes.
    return unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode().lower())
