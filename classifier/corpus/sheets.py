"""The cells of an Excel workbook, as text."""

import warnings
import zipfile
from datetime import datetime

from classifier.corpus.document import note
from classifier.errors import DataError, UsageError

MAX_UNPACKED = 2**30


def cells(path: str, sheet: str = "") -> list[list[str]]:
    """Each row of the named sheet, or else of the longest. A formula gives its stored value."""
    sheets = _sheets(path)
    if sheet:
        named = [rows for title, rows in sheets.items() if title.casefold() == sheet.casefold()]
        if not named:
            raise UsageError(f"{path} has no sheet {sheet!r}", f"it has {', '.join(sheets)}")
        return named[0]
    filled = {title: size for title, rows in sheets.items() if (size := sum(map(any, rows)))}
    if not filled:
        return []
    longest = max(filled, key=filled.__getitem__)
    if len(filled) > 1:
        note(f"{path}: reading its longest sheet, {longest!r}; --sheet names another")
    return sheets[longest]


def _sheets(path: str) -> dict[str, list[list[str]]]:
    import openpyxl

    try:
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in zipfile.ZipFile(file).filelist) > MAX_UNPACKED:
                raise ValueError("it unpacks to more than 1 GiB")
            found = {}
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some writers claim a single cell
                found[sheet.title] = [list(map(_text, row)) for row in sheet.values]
            return found
    except Exception as error:  # zip, XML and openpyxl have no error in common
        raise DataError(f"{path} is no .xlsx workbook ({error})", "save it as CSV") from error


def _text(value: object) -> str:
    if isinstance(value, str):
        return value.replace("_x000D_", "")  # how Excel spells the first half of a line end
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value).removesuffix(".0")
