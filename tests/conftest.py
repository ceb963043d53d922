import os

import mujoco
import pytest
import torch
from hypothesis import settings

from tests.helpers import ROOT

os.environ |= {"WANDB_ERROR_REPORTING": "false", "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """An empty working directory, and none of the developer's W&B settings."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    for name in ("NETRC", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "no-such-file"))


@pytest.fixture(autouse=True, scope="session")
def own_trusted_names(tmp_path_factory):
    """The tests neither read nor extend the developer's list."""
    os.environ["XDG_CONFIG_HOME"] = str(tmp_path_factory.mktemp("config"))


@pytest.fixture(autouse=True, scope="session")
def quiet_mujoco():
    mujoco.set_mju_user_warning(lambda message: None)


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


@pytest.fixture
def wandb_server(monkeypatch):
    from tests.wandb_server import WandbServer

    server = WandbServer()
    monkeypatch.setenv("WANDB_BASE_URL", server.url)
    monkeypatch.setenv("WANDB_API_KEY", "5" * 40)
    yield server
    server.shutdown()
    server.server_close()
