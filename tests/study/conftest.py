import pytest

from tests.study.toy_data import write_data


@pytest.fixture(scope="session")
def roots(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"))


@pytest.fixture(autouse=True)
def reference_kernels(monkeypatch):
    """Each fused kernel takes seconds to compile and check, and a study has no part in that."""
    monkeypatch.setenv("PREDNEXT_KERNELS", "reference")
