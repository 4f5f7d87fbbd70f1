"""Guards against a result that is too good to be true."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shamba_models.bundle import Check
from shamba_models.tabular.fields import code, learn_fields
from shamba_models.tabular.loan_table import LoanTable
from shamba_models.tabular.validation import cross_validate

CHANCE_LABELS = "chance labels"
_MOST_PEOPLE = 2000
# An honest run fails about once in ten thousand.
_STANDARD_ERRORS = 4.0


def check_chance_labels(name: str, table: LoanTable, seed: int = 0) -> Check:
    """Give each person a label by the toss of a coin, and see whether the model "learns" it.

    It can only do so if held-out rows reach it in training, as when a person has several rows
    that the table does not tie together.
    """
    random = np.random.default_rng(seed)
    person = _people(table, random)
    count = min(int(person.max()) + 1, _MOST_PEOPLE)
    place = random.permutation(person.max() + 1)[person]
    sample = table.take(place < count)
    tossed = replace(sample, labels=place[place < count] % 2 * 1.0, propensity=None)

    found = float(cross_validate(name, tossed, folds=3, seed=seed).fold_aucs.mean())
    # Folds share training rows, which widens the spread of chance beyond the textbook's.
    limit = 0.5 + _STANDARD_ERRORS * 1.25 / np.sqrt(3 * count)
    detail = f"On labels drawn by chance the AUC is {found:.3f}; luck could give {limit:.3f}."
    if found > limit:
        detail += (
            " The same applicant seems to be in several rows, so every figure would be too good."
            " Remove the repeats, or name the column that tells applicants apart with --customer."
        )
    return Check(name=CHANCE_LABELS, passed=bool(found <= limit), detail=detail)


def _people(table: LoanTable, random: np.random.Generator) -> NDArray[np.intp]:
    """Number the people: customers, or identical forms where chance would hardly make any."""
    coded = code(table.inputs, learn_fields(table.inputs))
    forms, dealt_afresh = (
        pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(rows), index=False))[0]
        for rows in (coded, random.permuted(coded, axis=0))
    )
    customers = pd.factorize(table.customers)[0]
    forms_are_distinctive = dealt_afresh.max() + 1 > 0.99 * len(coded)
    return forms if forms_are_distinctive and forms.max() < customers.max() else customers
