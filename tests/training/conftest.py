import pytest
import torch
from drawn_data import SIZE, draw_dataset

from accelc.models.training.data import load_training_data


@pytest.fixture(scope="module", autouse=True)
def one_torch_thread():
    """The layers are too small to share, and threads that wait for each other crawl on a busy machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return load_training_data(draw_dataset(tmp_path_factory.mktemp("données d'essai")), SIZE)
