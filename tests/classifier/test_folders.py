import unicodedata

import pytest
from imapclient import imap_utf7

from classifier.corpus import folder_names
from classifier.corpus.folders import Role, role

NAMES = {
    Role.JUNK: "[Google Mail]/Spam|Bulk|垃圾邮件|Roskaposti|INBOX.Junk E-mail|.Junk.Old|İSTENMEYEN"
    "|work/[Gmail]/迷惑メール|Nepageidaujamas el. paštas|Inbox.sbd/Junk|Courrier indesirable",
    Role.TRASH: "Elementos eliminados|Posta eliminata|Verwijderde items|Gelöscht|Kosz|Trash/Junk"
    "|.EXPUNGED|.EXPUNGED.Junk|[Gmail]/Bin|Удалённые",
    Role.DRAFTS: "Outbox|Templates|下書き",
    Role.SENT: "[Gmail].Sent Mail|Wysłane",
    Role.ARCHIVE: "Archives/2024|Archiv",
    Role.ALL_MAIL: "[Gmail]/All Mail|All Mail|[Google Mail]/Alle Nachrichten",
    Role.VIEW: "[Gmail]/Important|[Gmail]/Wichtig|Starred|virtual.All",
    Role.DOUBTFUL: "Junk-backup|Old spam|Junk2|OldJunk|spambackup|Archive/2020/Junk|Junk/Not spam"
    "|Trash (old)|旧垃圾邮件备份|Correo no deseado 2023|Quarantine",
    Role.ORDINARY: "|INBOX|Work|Important|Not Spam|Junkers|Lists.spamassassin|Cabin|Invoices/Sent",
}


@pytest.mark.parametrize(
    ("name", "expected"), [(name, use) for use, names in NAMES.items() for name in names.split("|")]
)
def test_a_folder_is_known_in_any_spelling(name, expected):
    decomposed = unicodedata.normalize("NFD", name)
    for spelling in name, decomposed, imap_utf7.encode(name).decode(), f".{name}":
        assert role(spelling) is expected


@pytest.mark.parametrize("use", [use for use in Role if use is not Role.ORDINARY])
def test_no_name_is_listed_under_two_roles(use):
    for name in getattr(folder_names, use.name).split(","):
        assert role(name.strip().upper()) is use, name


def test_settings_outrank_the_server_and_the_server_outranks_the_name():
    assert role("Odd", attributes=[b"\\HasNoChildren", b"\\Junk"]) is Role.JUNK
    assert role("Archive", attributes=["\\All"]) is Role.ALL_MAIL
    assert role("INBOX.Odd.Old", trash=["odd"], attributes=["\\Junk"]) is Role.TRASH
    assert role("Old spam", junk=["Old spam"]) is Role.JUNK
