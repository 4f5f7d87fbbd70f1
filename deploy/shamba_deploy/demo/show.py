"""The demo from start to end: history, a model, then the live fleet."""

import math
import time
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from shamba_deploy.assembly import whole_service
from shamba_deploy.broker import MqttSettings
from shamba_deploy.demo import home as demo_home
from shamba_deploy.demo.farms import Farms
from shamba_deploy.http_server import HttpSettings
from shamba_deploy.simulator import Fleet, Scenario
from shamba_deploy.simulator.loading import load
from shamba_deploy.terminal import progress
from shamba_featurestore import Store
from shamba_featurestore.clock import wall_clock
from shamba_featurestore.scores import latest_scores
from shamba_models.day_models.choices import DEFAULT, Model
from shamba_models.experiments.setup import open_bench
from shamba_models.registry import Registry
from shamba_models.training import trainer
from shamba_scoring.keys import create_key
from shamba_scoring.scorer import Scorer

_HISTORY_DAYS = 90
# The clock runs fast through these, then meets today and keeps real time.
_LIVE_DAYS = 240
_SECONDS_A_DAY = 4


def run(
    home: Path,
    *,
    customers: int,
    seed: int,
    mqtt: MqttSettings,
    http: HttpSettings,
    for_s: float | None,
) -> None:
    """Run until interrupted, or for `for_s` seconds once the fleet is live."""
    scenario = Scenario(
        customers=customers,
        days=_HISTORY_DAYS,
        start=wall_clock().date() - timedelta(days=_HISTORY_DAYS + _LIVE_DAYS),
        seed=seed,
        # Stronger than the simulator's own, which a few hundred farms are too few to show.
        default_rate=0.08,
        level_signal=1.2,
        timing_signal=1.6,
    )
    fleet, live_from = Fleet(scenario), scenario.midnight(_HISTORY_DAYS)
    _say("Everything here is simulated. It shows the machinery, not that pumps predict repayment.")
    with demo_home.claimed(home):
        _prepare(Store(home, clock=lambda: live_from), fleet)
        speed = 86_400 / _SECONDS_A_DAY
        demo_home.set_clock(home, starts_at=live_from, started=wall_clock(), speed=speed)
        _go_live(Store(home), fleet, mqtt, http, for_s)
    _say(f"Stopped. The data is still there: shamba sql 'from scores' --home {home}")


def _prepare(store: Store, fleet: Fleet) -> None:
    with progress() as bars:
        task = bars.add_task("", total=None)

        def show(stage: str, done: int, total: int) -> None:
            bars.update(task, description=stage, completed=done, total=total)

        _say(f"1/3 Simulating {_HISTORY_DAYS} days of {fleet.scenario.customers:,} farms")
        counts = load(store, fleet, show)
        _say(f"2/3 Training on {counts['days']:,} days from {counts['readings']:,} readings")
        model = Model.named(DEFAULT)
        bundle = trainer.train(open_bench(store, [model], quick=True, progress=show), model)
        Registry(store).promote(bundle.manifest.id)
        Scorer(store).refresh()


def _go_live(
    store: Store, fleet: Fleet, mqtt: MqttSettings, http: HttpSettings, for_s: float | None
) -> None:
    service, addresses = whole_service(store, mqtt, http)
    farms = Farms(store, fleet, addresses.mqtt_port)
    service.parts = farms.parts() | service.parts
    key, scores = create_key(store, "demo", "admin"), latest_scores(store)
    with service.running():
        if not service.wait_until_ready():
            return
        _say(
            f"3/3 Agents are sending over MQTT, a day every {_SECONDS_A_DAY} s. Ctrl-C stops.\n\n"
            f"  Console  {addresses.url}/sign-in#{key}\n"
            f"  Key      {key}\n"
            f"  API      curl -H 'Authorization: Bearer {key}' "
            f"{addresses.url}/v1/customers/{scores['customer'][0]}/score\n"
        )
        deadline = time.monotonic() + (math.inf if for_s is None else for_s)
        while (left := deadline - time.monotonic()) > 0:
            if service.ending.wait(min(left, _SECONDS_A_DAY)):
                return
            before, scores = scores, latest_scores(store)
            if moves := _moves(before, scores):
                _say(f"{store.today()}  {farms.readings_sent:>10,} readings sent  {moves}")


def _moves(before: pa.Table, after: pa.Table) -> str | None:
    earlier = before["probability"].take(pc.index_in(after["customer"], before["customer"]))
    change = pc.abs(pc.subtract(after["probability"], earlier)).fill_null(0).to_numpy()
    if not change.any():
        return None
    most = int(change.argmax())
    return (
        f"{(change > 0).sum():>4} scores changed, most of all {after['customer'][most]}: "
        f"{earlier[most].as_py():.1%} to {after['probability'][most].as_py():.1%}"
    )


def _say(text: str) -> None:
    print(text, flush=True)
