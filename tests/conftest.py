import os
from pathlib import Path

import huggingface_hub.constants
import pytest
import torch
from local_hub import hub  # noqa: F401

from leafseg.data.render import write_rendered


@pytest.fixture(autouse=True)
def _isolated(request, monkeypatch, tmp_path):
    """Every test is seeded, and only those marked network can reach the Hub or its cache."""
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)
    if not request.node.get_closest_marker("network"):
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / ".hub"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def pytest_configure():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the tests that import it themselves
    if "PYTEST_XDIST_WORKER" in os.environ:  # workers that share cores must not spin on them
        torch.set_num_threads(1)
        os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("LEAFSEG_TEST_DATA")):
        pytest.skip("LEAFSEG_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def leaves(tmp_path_factory):
    """Ten small rendered photos with masks and a classes.yaml. Tests must not change it."""
    folder = tmp_path_factory.mktemp("leaves")
    return write_rendered(folder, 10, shape=(96, 128), diseases=["blight", "mosaic"])
