"""A seeded fleet of solar pumps, soil probes and pay-as-you-go loans."""

from shamba_deploy.simulator.fleet import Fleet
from shamba_deploy.simulator.scenario import Scenario

__all__ = ["Fleet", "Scenario"]
