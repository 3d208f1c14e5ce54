"""Failures that a user can mend. Each is one line that names the cause and the remedy."""

import os


class HamwiseError(Exception):
    """The command line prints the text and exits with `exit_code`, from sysexits."""

    exit_code = os.EX_SOFTWARE

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}" if self.remedy else self.cause


class UsageError(HamwiseError):
    exit_code = os.EX_USAGE


class DataError(HamwiseError):
    exit_code = os.EX_DATAERR


class MissingInputError(HamwiseError):
    exit_code = os.EX_NOINPUT


class UnavailableError(HamwiseError):
    exit_code = os.EX_UNAVAILABLE


class StoreError(HamwiseError):
    exit_code = os.EX_IOERR


class SettingsError(HamwiseError):
    exit_code = os.EX_CONFIG
