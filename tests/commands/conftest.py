import pytest

from prednext_lightning.data.synthetic import write_shapes


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Twelve training and six test videos, of six classes."""
    write_shapes(root := tmp_path_factory.mktemp("shapes"), train=2, test=1)
    return root
