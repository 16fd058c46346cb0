import pytest
import small_builds


@pytest.fixture(scope="session")
def small_detector(tmp_path_factory):
    return small_builds.detector(tmp_path_factory.mktemp("detector"))


@pytest.fixture(scope="session")
def small_chain(tmp_path_factory):
    return small_builds.chain(tmp_path_factory.mktemp("chain"))


@pytest.fixture(scope="session")
def variants(small_detector):
    return small_builds.Variants(small_detector)


@pytest.fixture
def card(small_detector, tmp_path):
    """A copy that a test may damage."""
    return small_builds.copy_for_board(small_detector, tmp_path / "my $card [1]")
