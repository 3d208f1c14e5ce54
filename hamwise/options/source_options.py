"""The SOURCE arguments and the flags that say how tables are read. Light to import."""

import argparse
import os
from collections.abc import Iterator, Sequence
from itertools import chain

from classifier.corpus.document import Document, note
from classifier.corpus.sources import Sources
from classifier.errors import UsageError
from milter.settings import Settings

_NOT_LINES = (".csv", ".tsv", ".xlsx")


def add_sources(parser: argparse.ArgumentParser, nargs: str = "+") -> None:
    parser.add_argument(
        "sources",
        metavar="SOURCE",
        nargs=nargs,
        help="a message, -, a folder, a Maildir, an mbox, an IMAP URL, an index or a table",
    )
    tables = parser.add_argument_group("tables", "A COLUMN is a name, or a number from 1.")
    tables.add_argument(
        "--text-column", metavar="COLUMN", action="append", help="the text; repeat to join several"
    )
    tables.add_argument("--label-column", metavar="COLUMN", help="the class of each row")
    tables.add_argument(
        "--where",
        metavar="COLUMN=VALUE",
        action="append",
        help="keep only these rows; also COLUMN=A,B and COLUMN!=VALUE",
    )
    tables.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="the first row names the columns"
    )
    tables.add_argument(
        "--lines", action="store_true", help="a document a line, labelled by the file's name"
    )
    tables.add_argument("--encoding", default="utf-8", help="of tables (default: utf-8)")
    tables.add_argument("--sheet", metavar="NAME", help="of a workbook (default: the longest)")
    tables.add_argument(
        "--relabel",
        metavar="OLD=NEW",
        action="append",
        type=_renaming,
        help="rename a class, as in 1=spam; OLD= drops its documents",
    )


def documents_from(
    args: argparse.Namespace,
    settings: Settings,
    sources: Sequence[str] | None = None,
    where: Sequence[str] | None = None,
    classes_apart: bool = False,
) -> Iterator[Document]:
    """The documents of the SOURCE arguments, or of other `sources` read in the same way."""
    sources = args.sources if sources is None else sources
    conditions = tuple((args.where if where is None else where) or ())
    _check_table_flags(args)

    def table_rows(path: str) -> Iterator[Document]:
        from classifier.corpus import tables

        if args.lines and not path.lower().endswith(_NOT_LINES):
            return tables.lines(path, args.encoding)
        texts, label = tuple(args.text_column or ()), args.label_column or ""
        return tables.rows(
            path,
            tables.Layout(texts, label, conditions, args.header, args.encoding, args.sheet or ""),
        )

    if args.lines:
        sources = [file for source in sources for file in _files(source)]
    all_tables = bool(args.lines or args.text_column or args.label_column or conditions)
    reader = Sources(
        settings.junk_folders, settings.trash_folders, table_rows, all_tables, classes_apart
    )
    if any(map(_is_account, sources)):
        from milter.mailboxes.watched import account_at

        documents: Iterator[Document] = chain.from_iterable(
            [
                account_at(settings, one).documents()
                if _is_account(one)
                else reader.documents([one])
                for one in sources
            ]
        )
    else:
        documents = reader.documents(sources)
    if not args.relabel:
        return documents
    return _relabelled(documents, dict(args.relabel), vars(args).setdefault("relabelled", set()))


def note_unused_renamings(args: argparse.Namespace) -> None:
    """Once all the documents have been read."""
    for old, new in args.relabel or ():
        if old not in args.relabelled:
            note(f"--relabel {old}={new} has no effect: no document has the label {old!r}")


def default_to_owner(args: argparse.Namespace, settings: Settings) -> None:
    """An IMAP account's mail is its own user's, unless --user says otherwise."""
    if args.user is None and any(map(_is_account, args.sources)):
        from milter.mailboxes.watched import account_at

        owners = {account_at(settings, s).user if _is_account(s) else "" for s in args.sources}
        if len(owners) > 1:
            raise UsageError(
                "these sources are not all one user's", "give --user, or one at a time"
            )
        args.user = owners.pop() or None


def _is_account(source: str) -> bool:
    return source.lower().startswith(("imap://", "imaps://"))


def _check_table_flags(args: argparse.Namespace) -> None:
    """A row filter that is silently ignored would pass off all the data as a part of it."""
    tested = vars(args).get("test") or []
    everything = [*args.sources, *tested, *(vars(args).get("unlabelled") or ())]
    for flag, given, sources in (
        ("--where", args.where, args.sources),
        ("--test-where", vars(args).get("test_where"), tested or args.sources),
        ("--text-column", args.text_column, everything),
        ("--label-column", args.label_column, everything),
        ("--header", args.header is not None, everything),
        ("--encoding", args.encoding != "utf-8", everything),
        ("--sheet", args.sheet, everything),
    ):
        if not given or not sources:
            continue
        files = [f for one in sources for f in _files(one)] if args.lines else sources
        kinds = (
            (".xlsx", ".xlsm")
            if flag == "--sheet"
            else _NOT_LINES
            if args.lines and flag != "--encoding"
            else ""
        )
        if not any(f.lower().endswith(kinds) and f != "-" and not os.path.isdir(f) for f in files):
            kind = "workbook" if flag == "--sheet" else "table"
            raise UsageError(f"{flag} has no effect: {sources[0]} is no {kind}", "leave it out")


def _renaming(text: str) -> tuple[str, str]:
    old, equals, new = text.partition("=")
    if not (old and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not OLD=NEW")
    return old, new


def _files(source: str) -> list[str]:
    if not os.path.isdir(source):
        return [source]
    paths = (os.path.join(source, name) for name in os.listdir(source) if name[0] != ".")
    return sorted(filter(os.path.isfile, paths))


def _relabelled(
    documents: Iterator[Document], names: dict[str, str], met: set[str | None]
) -> Iterator[Document]:
    for document in documents:
        met.add(document.label)
        if document.label not in names:
            yield document
        elif label := names[document.label or ""]:
            yield document._replace(label=label)
