"""A short fault run. benchmarks/faults.py is the long one."""

import random
import sys

import pytest

from tests.faults.audit import audit
from tests.faults.rig import Rig
from tests.faults.storm import strike

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="writes are failed with prlimit")

LAST_STRAW = ["service's writes fail", "service kill -9"]


def test_after_faults_of_every_kind_the_home_equals_a_clean_recompute(tmp_path):
    draw = random.Random(0)
    with Rig(tmp_path, seed=0, gateways=2, pumps=3) as rig:
        strike(rig, draw, ["link cut", "agent's clock jumps", "model swap"])
        strike(rig, draw, LAST_STRAW)
        strike(rig, draw, ["server's clock jumps", "agent kill -9", "compaction, then kill -9"])
        rig.move_to_mosquitto()
        strike(rig, draw, ["Mosquitto kill -9", "agent's writes fail"])
        strike(rig, draw, ["service's writes fail", "link silent", "Mosquitto restart"])
        found = audit(rig)
    assert found.flaws == []
    assert found.readings["stored"] > 6 * 48 * 10
    assert found.days > 6 * 10
    assert found.scores == 6


def test_the_audit_fails_when_receipts_are_sent_before_the_commit(tmp_path):
    with Rig(tmp_path, seed=0, gateways=1, pumps=3, early_receipts=True) as rig:
        strike(rig, random.Random(0), LAST_STRAW)
        found = audit(rig)
    assert found.flaws
    assert all("readings vanished" in flaw for flaw in found.flaws)
