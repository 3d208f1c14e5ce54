"""The settings in force: the file, overridden by flags.

A bad file or value raises SettingsError, which names the key at fault.
"""

import os
from pathlib import Path
from typing import Any

from milter.settings.schema import Settings as Settings
from milter.settings.schema import in_home


def find(chosen: str | None = None) -> Path | None:
    """The settings file in force, if there is one."""
    if chosen := chosen or os.environ.get("HAMWISE_CONFIG"):
        return Path(os.path.expanduser(chosen))
    folders = filter(None, (os.environ.get("XDG_CONFIG_HOME") or in_home(".config"), "/etc"))
    places = (os.path.join(folder, "hamwise", "hamwise.toml") for folder in folders)
    return next((Path(place) for place in places if os.path.exists(place)), None)


def load(chosen: str | None = None, **flags: Any) -> Settings:
    """The settings from the file, overridden by those flags that are not None."""
    given = {name: value for name, value in flags.items() if value is not None}
    path = find(chosen)
    if path is None and not given:
        return Settings()
    from milter.settings.file import checked, read  # the pipe filter may not need it

    return Settings(**(read(path) if path else {}) | checked(given, Path()))
