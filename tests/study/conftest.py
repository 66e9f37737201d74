import pytest

from tests.study.toy_data import write_data


@pytest.fixture(scope="session")
def roots(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"))
