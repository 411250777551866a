import pytest
from testing.writers import make_study


@pytest.fixture
def study():
    return make_study()


@pytest.fixture
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
