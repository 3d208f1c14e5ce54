"""What a mail folder is for, judged by its name."""

import re
from collections.abc import Iterable, Sequence
from enum import Enum


class Role(Enum):
    ORDINARY = "ordinary"
    JUNK = "junk"
    TRASH = "trash"
    DRAFTS = "drafts"
    SENT = "sent"


_USUAL = {
    Role.JUNK: "junk, spam, junk mail, junk e-mail, junk email, junk-e-mail, bulk mail, "
    "spamverdacht, courrier indésirable, indésirables, pourriel, correo no deseado, "
    "posta indesiderata, ongewenste e-mail, lixo eletrônico, skräppost, спам",
    Role.TRASH: "trash, bin, deleted, deleted items, deleted messages, papierkorb, "
    "gelöschte elemente, corbeille, éléments supprimés, papelera, cestino, prullenbak, "
    "lixeira, papperskorg, корзина",
    Role.DRAFTS: "drafts, draft, templates, entwürfe, brouillons, borradores, bozze, concepten, "
    "rascunhos, utkast, черновики",
    Role.SENT: "sent, sent items, sent messages, sent mail, sent-mail, gesendet, "
    "gesendete elemente, envoyés, éléments envoyés, enviados, posta inviata, verzonden, "
    "skickat, отправленные",
}
_ROLES = {name: role for role, names in _USUAL.items() for name in names.split(", ")}


def role(folder: str, junk: Iterable[str] = (), trash: Iterable[str] = ()) -> Role:
    """For a path below the Maildir's root, such as ".Junk.Old" or "Junk/Old".

    A sub-folder has its parent's role. `junk` and `trash` add to the usual names.
    """
    levels = _levels(folder)
    for names, configured in (junk, Role.JUNK), (trash, Role.TRASH):
        if any(named and levels[: len(named)] == named for named in map(_levels, names)):
            return configured
    return _ROLES.get(levels[0], Role.ORDINARY) if levels else Role.ORDINARY


def _levels(folder: str) -> Sequence[str]:
    # IMAP's modified UTF-7 (RFC 3501, 5.1.3).
    folder = re.sub(r"&([A-Za-z0-9+,]{3,})-", _from_utf7, folder).replace("&-", "&")
    levels = [level for level in re.split(r"[./]", folder.casefold()) if level]
    return levels[1:] if levels and levels[0] in ("inbox", "[gmail]") else levels


def _from_utf7(match: re.Match[str]) -> str:
    return f"+{match[1].replace(',', '/')}-".encode().decode("utf-7", "replace")
