import gc
import os
from pathlib import Path

import pytest

LONGEST_FILES = ("test_demo", "test_triton", "test_processes", "test_notebooks", "test_ranks")


def pytest_collection():
    gc.disable()  # It would take a quarter of the libraries' import.


@pytest.fixture(scope="module", autouse=True)
def libraries_left_out_of_garbage_collection():
    """Lightning asks for whole collections, each of which would walk through all that torch has loaded."""
    gc.enable()
    gc.collect()
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()  # Or Triton reports its frozen objects as leaks.


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no process waits for one at the end."""
    items.sort(key=lambda item: item.path.stem not in LONGEST_FILES)
    for item in () if os.environ.get("PREDNEXT_TEST_ALL") else items:
        if item.get_closest_marker("weekly"):
            item.add_marker(pytest.mark.skip(reason="PREDNEXT_TEST_ALL is not set"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests' video indexes out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREDNEXT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of third-party footage, which the project does not ship."""
    if not os.environ.get("PREDNEXT_TEST_DATA"):
        pytest.skip("PREDNEXT_TEST_DATA is not set")
    return Path(os.environ["PREDNEXT_TEST_DATA"])


@pytest.fixture(scope="module", autouse=True)
def no_earlier_seed():
    """`seed_everything` leaves its seed in the environment, where the next file's tests would find it."""
    os.environ.pop("PL_GLOBAL_SEED", None)


@pytest.fixture(autouse=True)
def no_kernel_is_refused(caplog, request):
    """A test of the kernels would otherwise pass on the reference."""
    yield
    refusals = [each.message for each in caplog.get_records("call") if each.name == "prednext_lightning.jit.trust"]
    assert not refusals or request.module.__name__.endswith("test_trust"), refusals
