import pytest
import torch

from tests.engine.tiny import build_tiny_model


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """Use one thread: more do not help tiny models, and are very slow on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def llama():
    return build_tiny_model()
