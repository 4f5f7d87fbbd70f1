"""`shamba`, on the fault run's clock, and sabotaged if the run asks. The product has no switch."""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path

from shamba_deploy.cli import main
from shamba_edge_agent.wire import layout
from shamba_edge_agent.wire.receipts import Receipt
from shamba_featurestore import Store, upkeep
from shamba_featurestore.clock import ReplayClock
from tests.faults.world import World


def server_time(_):
    world = World.read(Path(os.environ["FAULTS_WORLD"]))
    return datetime.fromtimestamp(world.believed_s("server"), UTC)


def send_receipts_early():
    """Answer a batch when it is queued, as a broker would, and not when it is stored."""
    from shamba_stream.intake import Intake

    submit = Intake.submit

    def answer_and_submit(intake, message):
        batch = layout.head(message.payload)
        message.reply([Receipt(batch.id, batch.readings, 0)])
        return submit(intake, message._replace(reply=lambda _: None))

    Intake.submit = answer_and_submit


def compact_until_killed():
    """Do the work of `shamba compact` again and again, so that a kill lands in the middle of it."""
    store = Store()
    print("compacting", flush=True)
    while True:
        upkeep.compact(store)


if __name__ == "__main__":
    ReplayClock.__call__ = server_time
    if os.environ.get("FAULTS_EARLY_RECEIPTS"):
        send_receipts_early()
    sys.exit(main() if sys.argv[1:] else compact_until_killed())
