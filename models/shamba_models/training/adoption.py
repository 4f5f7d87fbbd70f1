"""Register an ONNX file made elsewhere, calibrated and judged on this home's labels."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import onnx

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.settings import Settings
from shamba_featurestore.store import Store
from shamba_models.bundle import Bundle, Reference, check_parity
from shamba_models.bundle.parity import OUTPUT, load_graph
from shamba_models.day_models.choices import DEFAULT, LONGEST_SPAN_DAYS, Model
from shamba_models.experiments.assessment import Assessment
from shamba_models.experiments.bench import Bench
from shamba_models.experiments.checks import lock_out_check
from shamba_models.registry import Registry
from shamba_models.serving.day_graph import DayGraph
from shamba_models.serving.manifest import DayManifest, Inputs
from shamba_models.training.trainer import Candidate, calibrate_on_all, examples, register
from shamba_models.training.validation import validate_logits

LARGEST_GRAPH_MB = 500

_SEEN_BEFORE = (
    "This graph was trained elsewhere. If it saw these customers, its figures flatter it and its "
    "probabilities are too bold: calibrate it on a snapshot of others."
)


def inspect_graph(path: Path, settings: Settings, expected: Path | None = None) -> int:
    """Refuse a file that cannot be a day model of this home. Gives the days it reads at once."""
    if path.stat().st_size > LARGEST_GRAPH_MB * 1e6:
        raise ShambaError(f"{path} is over {LARGEST_GRAPH_MB} MB. Export a smaller model.")
    graph = path.read_bytes()
    proto, session = load_graph(graph, str(path))
    span_days = _span_days(proto.graph, Inputs.of(settings), path)
    made_up = _made_up(Inputs.of(settings, span_days))
    check_parity(graph, made_up, str(path))
    outputs = session.run(made_up.inputs)
    if outputs[OUTPUT].shape[1:] != (2,) or "contributions" in outputs:
        raise ShambaError(
            f"{path}: {OUTPUT} must be (batch, 2), repays then defaults, and no output may be "
            "named contributions. Export it so, or register a model's whole exported folder."
        )
    if expected is not None:
        check_parity(graph, _recorded(expected, session.inputs), str(path))
    return span_days


def adopt_bundle(store: Store, folder: Path) -> Bundle:
    """Register a day model exported from another home, as it is."""
    bundle = Bundle.read(lambda name: (folder / name).read_bytes(), str(folder))
    return Registry(store).register(bundle, _made_up(bundle.manifest_as(DayManifest).inputs))


def adopt(bench: Bench, path: Path, name: str, span_days: int) -> Bundle:
    """Fit the aggregation and stage around an inspected graph, and register it."""
    graph, days = path.read_bytes(), bench.workshop.arrays(span_days)
    reference = Reference(examples(days))
    check_parity(graph, reference, str(path))
    scorer = DayGraph(graph, days.inputs, ())
    rows = np.arange(len(bench.cohort.timeline.case))
    logits = np.concatenate([scorer.logits(part) for part in days.chunks(rows)]).astype(float)
    crossing = bench.crossing()
    validation = validate_logits(
        crossing, np.tile(logits, (crossing.folds, 1, 1)), bench.cohort.facts
    )
    checks = [lock_out_check(bench.cohort, validation)]
    assessment = Assessment(name, validation.probabilities, bench.measure(validation), checks)
    calibration = calibrate_on_all(bench, Model.named(DEFAULT), validation)
    candidate = Candidate(graph, f"From {path.name}", days, reference, assessment, calibration)
    return register(bench, candidate, [_SEEN_BEFORE])


def _span_days(graph: onnx.GraphProto, home: Inputs, path: Path) -> int:
    """Hold the graph's inputs against the home's, and find how many days it reads at once."""
    wanted = {"tensor": [len(home.channels), home.slots], "features": [len(home.features)]}
    weights = {tensor.name for tensor in graph.initializer}
    span = 1
    for value in (value for value in graph.input if value.name not in weights):
        if value.name not in wanted:
            raise ShambaError(
                f'{path} has an input named "{value.name}". A day model reads "tensor", '
                '"features" or both: see `shamba models inputs`.'
            )
        batch, *sizes = [dim.dim_value for dim in value.type.tensor_type.shape.dim] or [0]
        if batch:
            raise ShambaError(
                f"{path} takes batches of exactly {batch}. Export it with a dynamic first axis."
            )
        expected = wanted[value.name]
        if value.name == "tensor" and len(sizes) == 2:
            span = min(max(sizes[1] // home.slots, 1), LONGEST_SPAN_DAYS)
            expected = [expected[0], span * home.slots]
        # A size of 0 is one that the graph leaves open.
        if len(sizes) != len(expected) or any(
            s not in (0, e) for s, e in zip(sizes, expected, strict=True)
        ):
            raise ShambaError(
                f"{path} reads {value.name} of shape {['batch', *sizes]}, but this home gives "
                f"{['batch', *expected]}. See `shamba models inputs`, and export it to match."
            )
    return span


def _made_up(inputs: Inputs) -> Reference:
    random = np.random.default_rng(0)
    shapes = {"tensor": inputs.shape, "features": (len(inputs.features),)}
    return Reference({name: random.random((16, *s), np.float32) for name, s in shapes.items()})


def _recorded(path: Path, inputs: list[str]) -> Reference:
    try:
        with np.load(path) as saved:
            arrays = {name: saved[name].astype(np.float32) for name in inputs}
            return Reference(arrays, recorded=saved[OUTPUT])
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise ShambaError(
            f"{path} must hold the arrays {', '.join([*inputs, OUTPUT])}. Save it with numpy.savez."
        ) from error
