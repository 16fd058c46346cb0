from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of outside models and data beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("there is no ../shared folder with outside models and data")
    return SHARED
