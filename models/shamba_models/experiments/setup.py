"""Set a bench up from a home: choose the snapshot, select the cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import JsonValue

from shamba_featurestore.book.customers import read_customers
from shamba_featurestore.book.facts import day_numbers
from shamba_featurestore.book.labels import read_labels
from shamba_featurestore.calendar import TIMESTAMP
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.snapshots import Snapshots
from shamba_featurestore.snapshots.making import Order
from shamba_featurestore.snapshots.manifest import Recipe
from shamba_featurestore.snapshots.pulls import current_recipe
from shamba_featurestore.store import Store
from shamba_models.day_models.choices import Model
from shamba_models.experiments.bench import Bench, effort_for
from shamba_models.series.base import Progress
from shamba_models.training.cohort import Cohort
from shamba_models.training.selection import TooFewLabelsError, sample_customers, select_cohort
from shamba_models.training.settings import TrainingSettings

_UNLABELLED_CUSTOMERS = 400

HINDSIGHT = (
    "Too few readings had arrived by the labels' dates, so the days before those dates are taken "
    "as they are known now. A live score may have less to go on."
)


def open_bench(
    store: Store,
    models: Sequence[Model] = (),
    *,
    snapshot: str | None = None,
    seed: int = 0,
    quick: bool = False,
    folds: int | None = None,
    options: Mapping[str, JsonValue] | None = None,
    progress: Progress | None = None,
) -> Bench:
    """Prepare to try some models. `options` go to each of them, over those of shamba.toml."""
    store.require_home()
    settings = store.settings.section("training", TrainingSettings)
    if options:
        names = {member.name for model in models for member in model.members}
        merged = {name: settings.options.get(name, {}) | dict(options) for name in names}
        settings = settings.model_copy(update={"options": settings.options | merged})
    if progress is not None:
        progress("Reading the labels' days", 0, 1)
    pretrains = any(model.is_costly for model in models)
    cohort = _cohort(store, snapshot, settings, seed, pretrains)
    return Bench(
        store, cohort, settings, effort_for(models, quick=quick, folds=folds), seed, progress
    )


def _cohort(
    store: Store, name: str | None, settings: TrainingSettings, seed: int, unlabelled: bool
) -> Cohort:
    saved = Snapshots(store).open(name) if name else None
    if saved is not None and saved.manifest.recipe.rows == "labels":
        return select_cohort(store, saved, settings, seed=seed, unlabelled=unlabelled)

    # Any other snapshot lends its moment, and the days are taken again at each label's date.
    moment = saved.manifest.recipe if saved else current_recipe(store)
    labels = read_labels(store, moment.as_of, cut_off=moment.cut_off)
    if len(labels) == 0:
        raise ShambaError(
            "There are no labels to learn from. Add them with `shamba import labels FILE`, or "
            "derive them from the loan book with `shamba labels`."
        )
    requests = _sampled_requests(store, moment, labels, settings.max_customers, seed)

    def select(*, hindsight: bool) -> Cohort:
        recipe = Recipe(
            as_of=moment.as_of,
            cut_off=moment.cut_off,
            rows="labels" if requests is None else "requests",
            history_days=None if labels["as_of"].null_count else settings.history_days,
            hindsight=hindsight,
        )
        snapshot = Order(store, recipe, requests, users=[]).in_memory()
        return select_cohort(store, snapshot, settings, seed=seed, unlabelled=unlabelled)

    try:
        return select(hindsight=False)
    except TooFewLabelsError:
        cohort = select(hindsight=True)
        return replace(cohort, warnings=[*cohort.warnings, HINDSIGHT])


def _sampled_requests(
    store: Store, moment: Recipe, labels: pa.Table, most: int, seed: int
) -> pa.Table | None:
    """In a large home, ask only for a sample of customers, so that the rest are never read."""
    everyone = read_customers(store, moment.as_of, cut_off=moment.cut_off)["customer"]
    if len(everyone) <= most:
        return None
    chosen = labels.filter(sample_customers(labels["customer"], most, seed))
    starts, _ = store.calendar.bounds_micros(day_numbers(chosen["as_of"], null=0))
    as_of = pa.array(starts, TIMESTAMP, mask=np.asarray(chosen["as_of"].is_null()))
    others = everyone.filter(pc.invert(pc.is_in(everyone, labels["customer"])))
    others = others.filter(sample_customers(others, _UNLABELLED_CUSTOMERS, seed))
    return pa.table(
        {
            "customer": pa.chunked_array([*chosen["customer"].chunks, *others.chunks]),
            "as_of": pa.concat_arrays([as_of, pa.nulls(len(others), TIMESTAMP)]).fill_null(
                moment.as_of
            ),
        }
    )
