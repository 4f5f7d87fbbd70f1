"""`shamba score`."""

from collections import Counter

from shamba_deploy.terminal import Home, Json, emit, new_app, progress
from shamba_featurestore import Store, upkeep
from shamba_featurestore.scores import latest_scores, with_status
from shamba_scoring.scorer import Scorer
from shamba_stream.day_keeper import DayKeeper

app = new_app()


@app.command()
def score(home: Home = None, as_json: Json = False) -> None:
    """Bring every day and score up to date, once, without the service."""
    store = Store(home)
    store.require_home()
    with progress() as bars:
        task = bars.add_task("Windowing days", total=None)
        days = DayKeeper(store).refresh(lambda n, of: bars.update(task, completed=n, total=of))
        bars.add_task("Scoring", total=None)
        changed = Scorer(store).refresh()
    upkeep.tidy(store)

    latest = latest_scores(store, columns=["model", "probability", "last_day"])
    statuses = Counter(with_status(latest, store.today(), store.settings)["status"].to_pylist())
    text = f"Windowed {days:,} days and changed {changed:,} scores."
    if statuses:
        text += " Customers: " + ", ".join(f"{n:,} {s}" for s, n in statuses.most_common()) + "."
    if "no_model" in statuses:
        text += " Train a model with `shamba train --promote`."
    if store.simulated:
        text += " This home's data is simulated."
    result = {"days": days, "changed": changed, "statuses": statuses, "simulated": store.simulated}
    emit(result, text, as_json=as_json)
