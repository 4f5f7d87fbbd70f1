from dataclasses import replace

import lightgbm
import numpy as np
import onnx
import pytest

from shamba_featurestore.errors import ShambaError
from shamba_models.aggregation.stage import sigmoid
from shamba_models.bundle import Reference, check_parity
from shamba_models.graphs.builder import Graph
from shamba_models.graphs.trees import add_trees, from_lightgbm


@pytest.fixture(scope="module")
def rows():
    return np.random.default_rng(0).normal(size=(400, 4)).astype(np.float32)


@pytest.fixture(scope="module")
def booster(rows):
    data = lightgbm.Dataset(rows, rows[:, 0] + rows[:, 1] > 0.5)
    return lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, data, 5)


@pytest.fixture
def reference(rows, booster):
    def predict(arrays):
        return sigmoid(np.outer(booster.predict(arrays["features"], raw_score=True), [-1, 1]))

    return Reference({"features": rows}, predict)


def export(trees, finish=lambda logit: logit, output="probabilities"):
    graph = Graph()
    logit = finish(add_trees(graph.input("features", [None, 4]), trees))
    graph.output(output, graph.op("Sigmoid", logit * [-1.0, 1.0]), [None, 2])
    return graph.model().SerializeToString()


def test_a_faithful_export_passes(booster, reference):
    check_parity(export(from_lightgbm(booster)), reference)


def test_an_export_that_sends_missing_values_the_other_way_is_refused(booster, reference):
    trees = [replace(tree, missing_left=~tree.missing_left) for tree in from_lightgbm(booster)]
    with pytest.raises(ShambaError, match="trained model on rows with missing values"):
        check_parity(export(trees), reference)


def test_an_export_whose_thresholds_are_off_by_a_rounding_is_refused(booster, reference):
    trees = [
        replace(tree, threshold=tree.threshold * (1 + 3e-7)) for tree in from_lightgbm(booster)
    ]
    with pytest.raises(ShambaError, match="near a tree's thresholds"):
        check_parity(export(trees), reference)


def test_a_graph_that_depends_on_its_batch_is_refused_with_no_model_at_hand(booster, rows):
    graph = export(from_lightgbm(booster), lambda x: x - x.graph.op("ReduceMean", x, [0]))
    with pytest.raises(ShambaError, match="batch size 1"):
        check_parity(graph, Reference({"features": rows}))


def test_a_graph_that_answers_nan_is_refused(rows):
    graph = Graph()
    logit = graph.input("features", [None, 4]) @ np.ones((4, 2), np.float32)
    graph.output("probabilities", graph.op("Softmax", logit), [None, 2])
    with pytest.raises(ShambaError, match="a probability on rows with missing values"):
        check_parity(graph.model().SerializeToString(), Reference({"features": rows}))


def test_probabilities_in_dictionaries_are_refused_with_the_likely_cause(booster, reference):
    model = onnx.load_from_string(export(from_lightgbm(booster), output="array"))
    labels = {"domain": "ai.onnx.ml", "classlabels_int64s": [0, 1]}
    model.graph.node.append(onnx.helper.make_node("ZipMap", ["array"], ["probabilities"], **labels))
    model.graph.output.add(name="probabilities")
    with pytest.raises(ShambaError, match="zipmap"):
        check_parity(model.SerializeToString(), reference)


def test_recorded_answers_are_held_against_the_graph(booster, reference):
    graph, answers = export(from_lightgbm(booster)), reference.predict(reference.inputs)
    check_parity(graph, Reference(reference.inputs, recorded=answers))
    with pytest.raises(ShambaError, match="the recorded answers"):
        check_parity(graph, Reference(reference.inputs, recorded=answers[:, ::-1]))


@pytest.mark.parametrize("content", [b"", b"not a model", b"\x08\x07\x12"])
def test_other_files_are_refused_by_name(content, reference):
    with pytest.raises(ShambaError, match=r"^mine\.onnx"):
        check_parity(content, reference, "mine.onnx")


def test_the_outputs_that_a_graph_does_have_are_named(booster, reference):
    with pytest.raises(ShambaError, match="no output named probabilities, only score"):
        check_parity(export(from_lightgbm(booster), output="score"), reference)
