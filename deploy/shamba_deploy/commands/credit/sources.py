"""Where a credit command's table comes from: a file, a snapshot or the home."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from shamba_deploy.terminal import note
from shamba_featurestore import ShambaError, Store
from shamba_featurestore.files import FileOptions, read_frame
from shamba_featurestore.snapshots import Snapshot, open_snapshot, take
from shamba_models.backtesting.history import COLUMNS
from shamba_models.registry import Registry
from shamba_models.tabular.drawing import SIMULATED
from shamba_models.tabular.from_snapshot import loan_frame
from shamba_models.tabular.loan_table import LoanTable, is_simulated
from shamba_models.tabular.roles import CUSTOMER_NAMES, Roles, read_outcome, usual_column
from shamba_models.tabular.scorer import ApplicationScorer

_PLAIN_TO_SEE = ("the outcome", "the customer", "the mark of simulated data", "not asked for")


def read_file(path: Path, options: FileOptions, customer: str | None = None) -> pd.DataFrame:
    return read_frame(path, options, text=[customer] if customer else CUSTOMER_NAMES)


def read_any(path: Path, options: FileOptions) -> pd.DataFrame:
    """Read a file, or a snapshot's folder."""
    return loan_frame(open_snapshot(path)) if path.is_dir() else read_file(path, options)


def read_loans(
    store: Store, path: Path | None, name: str | None, roles: Roles, options: FileOptions
) -> LoanTable:
    """Read and sort out a loan table, and tell the user what will not be learnt from."""
    if path and name:
        raise ShambaError(f"{path} and --snapshot {name} are two sources. Give one.")
    if path and not path.is_dir():
        table = LoanTable.of(read_file(path, options, roles.customer), roles)
    else:
        snapshot = open_snapshot(path) if path else _of_home(store, name)
        table = LoanTable.of(loan_frame(snapshot), roles)
        table = replace(table, snapshot_hash=snapshot.manifest.hash)
        if len(snapshot.labels()) and np.isnan(table.labels).all():
            note("This snapshot is later than its labels. For outcomes, take one with --at-labels.")
    if table.simulated:
        note(SIMULATED)
    for reason, columns in table.left_out_by_reason().items():
        if reason not in _PLAIN_TO_SEE:
            note(f"Not used ({reason}): {', '.join(columns)}")
    return table


def load_scorer(store: Store, model_id: str | None) -> ApplicationScorer:
    """Load an applicant model by its id, or else the live one."""
    store.require_home()
    registry = Registry(store)
    bundle = registry.load(model_id) if model_id else registry.live("applicant")
    if bundle is None or bundle.manifest.kind != "applicant":
        raise ShambaError(
            f"{f'{model_id} is not an' if model_id else 'There is no live'} applicant model. "
            "Train one with `shamba credit train FILE --promote`."
        )
    if bundle.manifest.simulated:
        note(f"{bundle.manifest.id} was trained on simulated data. Judge no real borrower by it.")
    return ApplicationScorer(bundle)


def read_scored(
    store: Store, path: Path, options: FileOptions, model_id: str | None
) -> tuple[pd.DataFrame, bool]:
    """Read applicants, with a model's `probability` if one is named, and say if simulated."""
    frame = read_file(path, options)
    found = {usual_column(frame, [name]): name for name in (*COLUMNS, "old_probability")}
    frame, simulated = frame.rename(columns=found), is_simulated(frame)
    if simulated:
        note(SIMULATED)
    if "defaulted" in frame:
        frame["defaulted"] = read_outcome(frame["defaulted"])
    if model_id:
        scorer = load_scorer(store, model_id)
        frame["probability"] = scorer.probabilities(scorer.code(frame))
        simulated |= scorer.manifest.simulated
    return frame, simulated


def _of_home(store: Store, name: str | None) -> Snapshot:
    store.require_home()
    return store.snapshots.open(name) if name else take(store, at_labels=True)
