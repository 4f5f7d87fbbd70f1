"""Put customers in buckets, and say what sets each bucket apart."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from shamba_featurestore.errors import ShambaError
from shamba_models.buckets.choice import Choice, choose_k, cluster
from shamba_models.evaluation.estimates import Estimate
from shamba_models.evaluation.groups import proportion
from shamba_models.tabular.fields import Coded, Field, code
from shamba_models.tabular.loan_table import LoanTable
from shamba_models.tabular.scaling import Scaler

MOST_BUCKETS = 30
_MOST_TRAITS = 3
_CLEAR = 0.3  # standard deviations
_FARTHEST = 5.0  # without this, one mistyped amount gets a bucket of its own


@dataclass(frozen=True)
class Bucket:
    number: int
    customers: int
    default_rate: Estimate | None
    description: str


@dataclass(frozen=True)
class Buckets:
    """Numbered from 1, safest first. Outcomes only order the buckets; they never shape them."""

    choice: Choice
    buckets: list[Bucket]
    scaler: Scaler
    centres: KMeans
    number_of_centre: NDArray[np.intp]

    def assign(self, frame: pd.DataFrame) -> NDArray[np.intp]:
        """Give each row's bucket, new rows included."""
        nearest: NDArray[np.intp] = self.centres.predict(as_points(self.scaler, frame))
        return self.number_of_centre[nearest]


def find_buckets(table: LoanTable, k: int | None = None, *, seed: int = 0) -> Buckets:
    """Cluster the table's inputs. Without `k`, take the middle one of the three usual choices."""
    scaler = Scaler.learn(table.inputs)
    points = as_points(scaler, table.inputs)
    choice = choose_k(points, seed=seed)
    k = choice.middle if k is None else k
    if not 2 <= k <= (most := min(MOST_BUCKETS, len(np.unique(points, axis=0)))):
        raise ShambaError(f"Buckets: {k} cannot be made of these rows. Ask for 2 to {most}.")

    centres = cluster(points, k, seed)
    members = [centres.labels_ == centre for centre in range(k)]
    rates = [_default_rate(table, member) for member in members]
    order = np.argsort([rate.value if rate else np.inf for rate in rates], kind="stable")
    coded = code(table.inputs, scaler.fields)
    buckets = [
        Bucket(number, int(members[c].sum()), rates[c], _describe(scaler.fields, coded, members[c]))
        for number, c in enumerate(order, start=1)
    ]
    return Buckets(choice, buckets, scaler, centres, np.argsort(order) + 1)


def as_points(scaler: Scaler, frame: pd.DataFrame) -> Coded:
    return np.nan_to_num(scaler(frame)).clip(-_FARTHEST, _FARTHEST)


def _default_rate(table: LoanTable, member: NDArray[np.bool_]) -> Estimate | None:
    known = member & ~np.isnan(table.labels)
    if not known.any():
        return None
    return proportion(table.labels[known] == 1, pd.factorize(table.customers[known])[0])


def _describe(fields: list[Field], coded: Coded, member: NDArray[np.bool_]) -> str:
    traits = [
        max(_traits(field, values, member)) for field, values in zip(fields, coded.T, strict=True)
    ]
    clear = [text for size, text in sorted(traits, reverse=True)[:_MOST_TRAITS] if size >= _CLEAR]
    return "; ".join(clear) or "close to the average in every field"


def _traits(field: Field, values: Coded, member: NDArray[np.bool_]) -> list[tuple[float, str]]:
    """List the ways in which a bucket differs in one field, each with its size in deviations."""
    name, given = field.name.replace("_", " "), ~np.isnan(values)
    traits = [(0.0, "")]
    answers = np.unique(values) if field.kind == "category" else np.unique(values[~given])
    for answer in answers:
        has = ~given if np.isnan(answer) else values == answer
        inside, overall = has[member].mean(), has.mean()
        text = f"{name} {field.show(answer)} ({inside:.0%}, against {overall:.0%} of all)"
        traits.append((float((inside - overall) / (has.std() or 1)), text))

    if field.kind != "category" and (member & given).any():
        inside, overall = values[member & given].mean(dtype=float), values[given].mean(dtype=float)
        direction = "high" if inside > overall else "low"
        text = f"{direction} {name} ({field.show(inside)}, against {field.show(overall)})"
        traits.append((float(abs(inside - overall) / (values[given].std(dtype=float) or 1)), text))
    return traits
