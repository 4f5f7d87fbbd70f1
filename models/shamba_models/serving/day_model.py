"""A registered day model at work: days to logits, and logits to customers' probabilities."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shamba_featurestore.book.facts import dates
from shamba_featurestore.days import Days
from shamba_featurestore.features.usable import usable_days
from shamba_featurestore.settings import Settings
from shamba_featurestore.store import Store
from shamba_models.aggregation.facts import fetch_facts
from shamba_models.aggregation.rolling import Timeline
from shamba_models.aggregation.stage import sigmoid
from shamba_models.bundle import Bundle
from shamba_models.serving.arrays import DayArrays
from shamba_models.serving.day_graph import DayGraph, DayScores
from shamba_models.serving.manifest import DayManifest
from shamba_models.serving.reasons import REASONS, reasons
from shamba_models.serving.usable import locked_by_book_alone

CUSTOMER_SCORES = pa.schema(
    {
        "customer": pa.string(),
        "probability": pa.float64(),
        "low": pa.float64(),
        "high": pa.float64(),
        "days_used": pa.int32(),
        "last_day": pa.date32(),
        "reasons": REASONS,
    }
)


class DayModel:
    """Loading refuses settings under which days would mean something else to the model."""

    def __init__(self, bundle: Bundle, settings: Settings) -> None:
        self.manifest = bundle.manifest_as(DayManifest)
        self.manifest.require_fit(settings)
        self._settings = settings
        self._graph = DayGraph(bundle.graph, self.manifest.inputs, self.manifest.topics)

    def usable(self, days: Days) -> NDArray[np.bool_]:
        """Say which days may count towards a score."""
        return usable_days(days.table, self._settings)

    def score_days(self, days: Days) -> DayScores:
        """Score every day. A model of sequences finds each day's past among the others."""
        return self._graph.score(DayArrays(days, self._settings, self.manifest.inputs).chunks())

    def score_customers(self, store: Store, evidence: pa.Table) -> pa.Table:
        """Give a row of `CUSTOMER_SCORES` for each customer who has a day that counts.

        `evidence` holds usable days: `customer`, `day`, `coverage`, `logit`, `contributions` and
        `lock_reported`. Where a device told no lock state, the book's locked days are left out.
        """
        reported = np.asarray(evidence["lock_reported"], bool)
        evidence = evidence.filter(~locked_by_book_alone(store, evidence, reported))
        if len(evidence) == 0:
            return CUSTOMER_SCORES.empty_table()
        aggregation, stage = self.manifest.aggregation, self.manifest.stage
        customers = pa.chunked_array([pc.unique(evidence["customer"])])
        timeline = Timeline.of(
            evidence, pc.index_in(evidence["customer"], customers), len(customers)
        )
        sources = {term.source for term in stage.terms}
        facts = fetch_facts(store, sources, customers, timeline.last_day)

        pooled = aggregation.evidence(timeline, evidence["logit"].to_numpy())
        logits = stage.logits(pooled, facts)
        margins = stage.margins(pooled, aggregation.variance(timeline), facts)

        topics = [topic.text for topic in self.manifest.topics]
        by_day = pc.list_flatten(evidence["contributions"]).to_numpy()
        by_topic = aggregation.pool(timeline, by_day.reshape(len(evidence), len(topics)))
        effects = dict(zip(topics, stage.slope * by_topic.T, strict=True)) | stage.effects(facts)
        columns = [
            customers,
            *(sigmoid(values) for values in (logits, logits - margins, logits + margins)),
            timeline.days_within(aggregation.window_days),
            dates(timeline.last_day),
            reasons(effects, len(customers)),
        ]
        return pa.table(columns, names=CUSTOMER_SCORES.names).cast(CUSTOMER_SCORES)
