"""Turn the book's fields into the customer stage's inputs, from training customers alone."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_models.aggregation.stage import Facts, Source, Term, as_categories, as_numbers

# A rarer answer would describe a person, in a manifest that outlives their erasure.
MIN_CUSTOMERS = 10
MAX_CATEGORIES = 12


def choose_terms(facts: Facts) -> tuple[Term, ...]:
    """Give a term for each number, common answer and kind of gap that varies between cases."""
    candidates = (term for source, table in facts.items() for term in _candidates(source, table))
    scaled = (_scaled(term, facts) for term in candidates)
    return tuple(term for term in scaled if term is not None)


def _candidates(source: Source, table: pa.Table) -> Iterator[Term]:
    for field, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_temporal(column.type):
            continue
        if _is_numeric(column):
            yield Term(source=source, kind="number", fields=(field,))
        else:
            for answer in _common_answers(column):
                yield Term(source=source, kind="category", fields=(field,), category=answer)
        if source == "survey":
            yield Term(source=source, kind="missing", fields=(field,))
    if table.num_columns > 1:
        yield Term(source=source, kind="missing", fields=tuple(table.column_names))


def _is_numeric(column: pa.ChunkedArray) -> bool:
    answers = len(column) - column.null_count
    return bool(np.isfinite(as_numbers(column)).sum() >= 0.9 * answers)


def _common_answers(column: pa.ChunkedArray) -> list[str]:
    counts = pc.value_counts(as_categories(column).drop_null()).to_pylist()
    ranked = sorted(counts, key=lambda count: (-count["counts"], count["values"]))
    return [count["values"] for count in ranked if count["counts"] >= MIN_CUSTOMERS][
        :MAX_CATEGORIES
    ]


def _scaled(term: Term, facts: Facts) -> Term | None:
    raw = term.raw(facts)
    seen = raw[np.isfinite(raw)]
    if len(seen) < MIN_CUSTOMERS:
        return None
    low, high = np.quantile(seen, [0.01, 0.99])
    if low == high:
        return None
    bounded = seen.clip(low, high)
    # Yes-or-no terms keep their scale, so that a rare one is shrunk more than a common one.
    is_flag = term.kind != "number" and len(term.fields) == 1
    scale = 1.0 if is_flag else float(bounded.std())
    update = {"low": float(low), "high": float(high), "centre": float(bounded.mean())}
    return term.model_copy(update=update | {"scale": scale})
