import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder that holds `data/` and `cases/`, which are not part of the repository."""
    folder = os.environ.get("OCCAMJAX_SHARED")
    if not folder:
        pytest.skip("set OCCAMJAX_SHARED to the folder that holds the real data and the reference cases")
    return Path(folder)
