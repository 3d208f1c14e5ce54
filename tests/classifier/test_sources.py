import mailbox
import os

import pytest

from classifier.corpus import batches
from classifier.corpus.document import Document
from classifier.corpus.folders import Role, role
from classifier.corpus.sources import Sources
from classifier.errors import DataError, MissingInputError


def lay_out(root, *names):
    """Each file holds its own name."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


def found(source):
    return [(d.label, d.read().decode()) for d in Sources().documents([str(source)])]


def test_a_folder_is_labelled_by_its_file_names(tmp_path):
    lay_out(tmp_path, "ham1.txt", "SPAM2.txt", "other.txt", ".hidden")
    assert found(tmp_path) == [("spam", "SPAM2.txt"), ("ham", "ham1.txt"), (None, "other.txt")]


def test_a_folder_is_labelled_by_its_sub_folders(tmp_path):
    lay_out(tmp_path, "README", "Spam/ham-recipes", "easy_ham/1", "sci.med/deep/2")
    assert [label for label, _ in found(tmp_path)] == ["spam", "ham", "sci.med"]


def test_a_maildir_is_labelled_by_its_folders_roles(tmp_path):
    lay_out(tmp_path, "cur/a:2,S", "cur/gone:2,ST", "new/b", "tmp/c", "dovecot-uidlist")
    lay_out(
        tmp_path, ".Junk/cur/d", ".Junk.Old/cur/e", ".Trash/cur/f", "Spam/Old/cur/g", "Spam/cur/h"
    )
    lay_out(tmp_path, ".Drafts/cur/i", ".Work/cur/j")
    labels = {text.rpartition("/")[2]: label for label, text in found(tmp_path)}
    assert labels == dict.fromkeys(["a:2,S", "b", "j"], "ham") | dict.fromkeys("degh", "spam")
    assert found(tmp_path / ".Trash") == [(None, ".Trash/cur/f")]
    assert found(tmp_path / "cur") == [("ham", "cur/a:2,S")]
    assert found(tmp_path / ".Junk/cur") == [("spam", ".Junk/cur/d")]
    assert found(tmp_path / "Spam/Old") == [("spam", "Spam/Old/cur/g")]


def test_a_maildir_comes_in_order_of_arrival(tmp_path):
    names = ["cur/z", ".Junk/cur/y", "new/x", ".Junk/new/w"]
    lay_out(tmp_path, *names)
    for second, name in enumerate(names):
        os.utime(tmp_path / name, (second, second))
    assert [text for _, text in found(tmp_path)] == names


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        (".INBOX.Junk E-mail", Role.JUNK),
        (".Gel&APY-schte Elemente", Role.TRASH),
        ("[Gmail]/Spam", Role.JUNK),
        (".Rubbish.2026", Role.JUNK),
        (".Projects.Spam", Role.DOUBTFUL),
        ("", Role.ORDINARY),
    ],
)
def test_folder_roles(folder, expected):
    assert role(folder, junk=["Rubbish"]) is expected


def test_an_mbox_is_split_only_at_separators(tmp_path):
    box = mailbox.mbox(tmp_path / "spam.mbox")
    box.add(b"Subject: 1\n\nFrom here on\n")
    box.add(b"Subject: 2\n\nsecond\n")
    box.close()
    (first, text), (second, _) = found(tmp_path / "spam.mbox")
    assert (first, second) == ("spam", "spam")
    assert "\n\nFrom here on\n" in text
    (tmp_path / "spam.mbox").rename(tmp_path / "Inbox")
    (tmp_path / "Inbox.msf").touch()  # Thunderbird's index
    assert len(found(tmp_path)) == 2


@pytest.mark.parametrize(
    "index",
    [
        "ham a b\nspam c\n",
        "\ufeffham a b\r\n\r\nspam c",
        "My mail\nlabel\tpath\nHAM\ta b\nSpam\t./c \n",
        '"ham","a b"\n,\n"spam","c"\n',
        "ham;a b\rspam;c\r",
    ],
)
def test_an_index_as_people_save_it(tmp_path, index):
    lay_out(tmp_path, "a b", "c")
    (tmp_path / "index").write_bytes(index.encode())
    assert found(tmp_path / "index") == [("ham", "a b"), ("spam", "c")]


def test_errors_name_the_place(tmp_path):
    lay_out(tmp_path, "a")
    (tmp_path / "x.index").write_text("ham a\nmissing\n")
    with pytest.raises(DataError, match=r"x\.index:2.*missing"):
        found(tmp_path / "x.index")
    with pytest.raises(MissingInputError, match="nowhere"):
        found(tmp_path / "nowhere")


@pytest.mark.parametrize("jobs", [1, 2])
def test_batches_keep_their_order_and_stay_bounded(jobs):
    sizes = [5_000_000 if number % 500 < 3 else number for number in range(1500)]
    documents = [Document(str(n), None, bytes(size)) for n, size in enumerate(sizes)]
    done = list(batches.process(lambda raws: list(map(len, raws)), documents, jobs))
    assert [d for batch, _ in done for d in batch] == documents
    assert [size for _, result in done for size in result] == sizes
    assert max(sum(result) for _, result in done) < 14_000_000


@pytest.mark.parametrize("name", ["list.mbox.gz", "spam/1.eml.gz", "rows.csv.zip"])
def test_an_archive_is_not_taken_for_a_message(tmp_path, name):
    lay_out(tmp_path, name)
    for source in tmp_path, tmp_path / name:
        with pytest.raises(DataError, match="unpack it"):
            found(source)
