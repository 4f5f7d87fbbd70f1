"""`shamba simulate`."""

from datetime import date, timedelta
from typing import Annotated

import typer

from shamba_deploy.date_options import day_option
from shamba_deploy.simulator import Fleet, Scenario
from shamba_deploy.simulator.loading import load
from shamba_deploy.simulator.scenario import EAST_AFRICA, MAX_DAYS
from shamba_deploy.terminal import Home, Json, emit, new_app, progress
from shamba_featurestore import Store

app = new_app()

_USUAL = Scenario()


def _signal(meaning: str) -> object:
    return typer.Option(metavar="STRENGTH", help=f"How far default goes with {meaning}.")


@app.command()
def simulate(
    customers: Annotated[int, typer.Option(help="Each has a pump and a loan.")] = _USUAL.customers,
    days: Annotated[int, typer.Option(min=1, max=MAX_DAYS, help="Of history.")] = _USUAL.days,
    start: Annotated[
        date | None, day_option(meaning="The first day. By default, the last is yesterday.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same fleet.")] = _USUAL.seed,
    interval: Annotated[
        int, typer.Option(metavar="MINUTES", help="Between readings.")
    ] = _USUAL.interval_minutes,
    default_rate: Annotated[float, typer.Option(metavar="SHARE")] = _USUAL.default_rate,
    level_signal: Annotated[float, _signal("watering less")] = _USUAL.level_signal,
    timing_signal: Annotated[float, _signal("watering after noon")] = _USUAL.timing_signal,
    payment_signal: Annotated[float, _signal("paying late")] = _USUAL.payment_signal,
    survey_signal: Annotated[float, _signal("unanswered questions")] = _USUAL.survey_signal,
    no_signal: Annotated[
        bool, typer.Option("--no-signal", help="Make default independent of farming.")
    ] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Fill a new home with the history of a simulated fleet."""
    store = Store(home)
    scenario = Scenario(
        customers=customers,
        days=days,
        start=start or store.now().astimezone(EAST_AFRICA).date() - timedelta(days=days),
        seed=seed,
        interval_minutes=interval,
        default_rate=default_rate,
        level_signal=0 if no_signal else level_signal,
        timing_signal=0 if no_signal else timing_signal,
        payment_signal=payment_signal,
        survey_signal=survey_signal,
    )
    with progress() as bars:
        bar = bars.add_task("")
        counts = load(
            store,
            Fleet(scenario),
            lambda step, done, of: bars.update(bar, description=step, completed=done, total=of),
        )
    period = {"first_day": scenario.start, "last_day": scenario.date_of(days - 1)}
    text = (
        "Simulated {customers:,} customers from {first_day} to {last_day}: {readings:,} readings, "
        "{days:,} device-days, {payments:,} payments and {defaults:,} defaults.\n"
        "Next: shamba train --promote"
    )
    emit(counts | period, text.format(**counts, **period), as_json=as_json)
