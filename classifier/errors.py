"""Failures that a user can mend. Each is one line that names the cause and the remedy."""

import os


class HamwiseError(Exception):
    """The command line prints the text and exits with `exit_code`, from sysexits."""

    exit_code = os.EX_SOFTWARE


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
