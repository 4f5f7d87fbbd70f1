"""The agent on a board whose clock the fault run sets, with a probe that relies on that clock."""

import logging
import sys
from pathlib import Path

from shamba_edge_agent.agent import Agent
from shamba_edge_agent.clock import Moment
from shamba_edge_agent.config import load_config
from shamba_edge_agent.sources.source import TICK_S, Chunk, Sample
from tests.faults.world import World

SERIAL = "panel_v"
SERIALS_A_VOLT = 100


class Board:
    """The clock, and a source that numbers its samples and leaves the agent to date them."""

    name = "probe"

    def __init__(self, gateway, file):
        self._gateway, self._file = gateway, file
        self._world = World.read(file)

    def __call__(self):
        world = self._world
        believed_s = world.believed_s(self._gateway)
        return Moment("boot", world.true_s, believed_s, synced=believed_s == world.true_s)

    def read(self, position, *, follow, stop):
        serial = int(position or 0)
        while not stop.wait(TICK_S):
            before, self._world = self._world, World.read(self._file)
            if self._world.is_sampling and self._world.true_s > before.true_s:
                sample = Sample(f"{self._gateway}-probe", {SERIAL: serial / SERIALS_A_VOLT})
                serial += 1
                yield Chunk(samples=[sample], position=str(serial))
            else:
                yield Chunk()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    world_file, config_file = map(Path, sys.argv[1:])
    config = load_config(config_file)
    board = Board(config.gateway, world_file)
    Agent(config._replace(sources=[*config.sources, board]), board).run()
