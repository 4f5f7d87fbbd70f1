"""The faults. Each begins when its block is entered, and is mended when the block ends."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from shamba_models.registry import Registry

_SECONDS_A_DAY = 86400


@contextmanager
def _down(rig, owner, end):
    rig.held_down.add(owner)
    end()
    yield
    rig.held_down.remove(owner)
    owner.start()


def kill_service(rig, draw):
    return _down(rig, rig.service, rig.service.kill)


def stop_service(rig, draw):
    def stop():
        # One that is still importing has no handler yet, and nothing to finish.
        is_clean = rig.service.stop() in (0, -signal.SIGTERM)
        if not is_clean and rig.service.process not in rig.hampered:
            rig.flaws.append("the service did not stop cleanly on SIGTERM")

    return _down(rig, rig.service, stop)


def kill_agent(rig, draw):
    farm = draw.choice(rig.farms)
    return _down(rig, farm, farm.kill)


@contextmanager
def end_mosquitto(how, rig, draw):
    rig.mosquitto.stop(how)
    yield
    rig.mosquitto.start()


@contextmanager
def break_link(how, rig, draw):
    link = draw.choice(rig.farms).link
    getattr(link, how)()
    yield
    link.mend()


@contextmanager
def _writes_failing(rig, process, limit):
    """Have the kernel fail every write past an offset, so that files are left torn."""
    rig.hampered.add(process)

    def allow(size):
        if process.poll() is None:
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    allow(limit)
    yield
    allow(resource.RLIM_INFINITY)


@contextmanager
def fail_service_writes(rig, draw):
    with _writes_failing(rig, rig.service.process, draw.randrange(1000)):
        rig.wait_for(rig.problems)
        yield


def fail_agent_writes(rig, draw):
    return _writes_failing(rig, draw.choice(rig.farms).process, draw.randrange(40_000))


@contextmanager
def fill_disk(rig, draw):
    """Leave the home's disk with next to no room. It must be a small one of its own."""
    ballast = rig.store.home.with_name("ballast")
    rig.hampered.add(rig.service.process)
    with ballast.open("wb") as file:
        size = shutil.disk_usage(ballast).free - draw.randrange(20_000)
        # The service is writing too, so there may be less room than there just was.
        with suppress(OSError):
            for start in range(0, size, 4096):
                os.posix_fallocate(file.fileno(), start, 4096)
    yield
    rig.hampered.add(rig.service.process)
    ballast.unlink()


@contextmanager
def _clock_wrong(rig, name, error_s):
    rig.world.errors_s[name] = error_s
    yield
    del rig.world.errors_s[name]


def jump_server_clock(rig, draw):
    error_s = draw.choice([-2, -0.1, 0.1, 2, 400]) * _SECONDS_A_DAY
    return _clock_wrong(rig, "server", int(error_s) + draw.randrange(1, 600))


def jump_agent_clock(rig, draw):
    error_s = draw.choice([-20_000, -2, 3650]) * _SECONDS_A_DAY + draw.randrange(1, 600)
    return _clock_wrong(rig, draw.choice(rig.farms).name, error_s)


@contextmanager
def compact_and_kill(rig, draw):
    with (
        (rig.folder / "compaction.log").open("a") as log,
        subprocess.Popen(
            [sys.executable, "-m", "tests.faults.launch_server"],
            env=os.environ | rig.env | {"SHAMBA_HOME": str(rig.store.home)},
            stdout=subprocess.PIPE,
            stderr=log,
        ) as process,
    ):
        try:
            assert process.stdout.readline(), "compaction did not start"
            yield
        finally:
            process.kill()


@contextmanager
def swap_model(rig, draw):
    registry = Registry(rig.store)
    others = [model for model in rig.models if model != registry.live().manifest.id]
    registry.promote(draw.choice(others))
    yield


class Fault(NamedTuple):
    """Faults that strike together have different subjects, and begin in the table's order."""

    strike: Callable
    subject: str
    weight: int


FAULTS = {
    "model swap": Fault(swap_model, "model", 3),
    "compaction, then kill -9": Fault(compact_and_kill, "compaction", 2),
    "service's writes fail": Fault(fail_service_writes, "disk", 2),
    "service's disk fills": Fault(fill_disk, "disk", 2),
    "agent's writes fail": Fault(fail_agent_writes, "agent's disk", 2),
    "server's clock jumps": Fault(jump_server_clock, "clock", 3),
    "agent's clock jumps": Fault(jump_agent_clock, "agent's clock", 2),
    "link cut": Fault(partial(break_link, "cut"), "link", 2),
    "link silent": Fault(partial(break_link, "stall"), "link", 2),
    "agent kill -9": Fault(kill_agent, "agent", 3),
    "Mosquitto kill -9": Fault(partial(end_mosquitto, signal.SIGKILL), "broker", 3),
    "Mosquitto restart": Fault(partial(end_mosquitto, signal.SIGTERM), "broker", 2),
    "service kill -9": Fault(kill_service, "service", 3),
    "service restart": Fault(stop_service, "service", 1),
}
