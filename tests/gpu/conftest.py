import pytest
import torch

from neurosite.models.neural.cuda_state import CUDA_FAILED


@pytest.fixture(autouse=True)
def require_working_gpu():
    """Skip without a GPU. Fail a test that passes only through the fallback to eager training."""
    if not torch.cuda.is_available():
        pytest.skip("requires a CUDA GPU")
    yield
    has_failed = CUDA_FAILED.is_set()
    CUDA_FAILED.clear()
    assert not has_failed
