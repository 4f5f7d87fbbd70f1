import json
import os
from dataclasses import dataclass
from pathlib import Path

# Tests run side by side, so each keeps to one thread; none of them may phone home.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import pytest
from hypothesis import HealthCheck, settings

from shamba_deploy.cli import main
from tests.support.homes import TestClock, make_store

pytest_plugins = ["tests.support.servers", "tests.support.kafka"]

NO_PUBLIC_DATA = "the public data sets are absent: point SHAMBA_PUBLIC_DATA at them"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--require-servers",
        action="store_true",
        help="fail, instead of skipping, a test whose server or library is not installed",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    required = item.config.getoption("--require-servers")
    if required and report.skipped and NO_PUBLIC_DATA not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", str(report.longrepr)
    return report


@pytest.fixture
def clock():
    return TestClock()


@pytest.fixture
def store(tmp_path, clock):
    """An empty home at tmp_path/home, with default settings, on the test's clock."""
    return make_store(tmp_path / "home", clock=clock)


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("SHAMBA_PUBLIC_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip(NO_PUBLIC_DATA)
    return folder


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def shamba(tmp_path, monkeypatch, capsys):
    """Run the command in process on tmp_path/home. It must succeed, unless check=False."""
    monkeypatch.setenv("SHAMBA_HOME", str(tmp_path / "home"))

    def run(*arguments, check=True):
        capsys.readouterr()
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as finished:
            code = finished.code
        ran = Ran(code, *capsys.readouterr())
        assert not check or ran.code == 0, ran.err
        return ran

    return run
