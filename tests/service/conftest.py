import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def open_folder():
    """A temporary folder that other accounts may enter, unlike tmp_path."""
    with tempfile.TemporaryDirectory(prefix="hamwise-") as name:
        Path(name).chmod(0o755)
        yield Path(name)
