"""A model's card: what it is for, what it learnt from, how well it did, and its limits."""

from collections.abc import Mapping

from shamba_featurestore.report import Report
from shamba_models.bundle import Bundle
from shamba_models.evaluation.names import SIMULATED, figure_rows
from shamba_models.serving.manifest import DayManifest

Rows = list[dict[str, object]]

_USE = (
    "It supports a person's decision and never locks a pump. Its figures hold for customers and "
    "seasons like those it was trained on."
)


def card_warnings(bundle: Bundle) -> list[str]:
    manifest = bundle.manifest
    failed = [f'Failed the check "{c.name}". {c.detail}' for c in manifest.checks if not c.passed]
    return [SIMULATED] * manifest.simulated + failed + manifest.warnings


def card_tables(bundle: Bundle) -> dict[str, Rows]:
    """Give the card's tables by title, for a terminal or a page."""
    manifest = bundle.manifest
    origin = {
        "Model": manifest.description or manifest.name,
        "Made": f"{manifest.created_at:%Y-%m-%d %H:%M %Z}",
        "Snapshot": manifest.snapshot_hash,
        "Seed": manifest.seed,
    }
    tables = {
        "Results": figure_rows(manifest.metrics),
        "Checks": [
            {"Check": check.name, "Passed": check.passed, "Finding": check.detail}
            for check in manifest.checks
        ],
        "Training": _facts(origin | manifest.data),
    }
    if manifest.kind == "day":
        tables["Scoring"] = _facts(_scoring(bundle.manifest_as(DayManifest)))
    return {title: rows for title, rows in tables.items() if rows}


def card(bundle: Bundle) -> Report:
    """Give the card as a page."""
    report = Report(f"Model {bundle.manifest.id}", _USE)
    for warning in card_warnings(bundle):
        report.warning(warning)
    for title, rows in card_tables(bundle).items():
        report.table(rows, title)
    return report


def _scoring(manifest: DayManifest) -> dict[str, object]:
    inputs, pooling, terms = manifest.inputs, manifest.aggregation, manifest.stage.terms
    within = f" within {manifest.horizon_days} days" if manifest.horizon_days else ""

    def fields(source: str) -> str:
        names = {field for term in terms if term.source == source for field in term.fields}
        return ", ".join(sorted(names)) or "none"

    return {
        "Predicts": f"Default{within} of an account that is current",
        "Base rate": f"{manifest.base_rate:.1%}",
        "Channels": ", ".join(f"{c.name} ({c.unit or c.kind})" for c in inputs.channels),
        "Reads": f"{inputs.span_days} day(s) at a time, in slots of {inputs.slot_minutes} minutes",
        "Pools": (
            f"The last {pooling.window_days} days, halving in weight every "
            f"{pooling.half_life_days:g}, with {pooling.shrinkage_days:g} typical days added"
        ),
        "Payment fields": fields("payments"),
        "Survey fields": fields("survey"),
    }


def _facts(facts: Mapping[str, object]) -> Rows:
    return [{"Fact": name, "Value": value} for name, value in facts.items() if value is not None]
