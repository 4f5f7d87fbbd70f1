"""Tree ensembles in one neutral form, and that form as an ONNX node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from shamba_models.graphs.builder import ML_DOMAIN, Value

if TYPE_CHECKING:
    from lightgbm import Booster
    from sklearn.ensemble import ExtraTreesClassifier

LEAF = -1
_LIGHTGBM_ZERO = float(np.float32(1e-35))


@dataclass(frozen=True)
class Tree:
    """One entry for each node. Node 0 is the root, and parents come before their children.

    A row goes left when its feature is at most the threshold, or is NaN and `missing_left`.
    """

    feature: NDArray[np.int64]
    threshold: NDArray[np.float64]
    left: NDArray[np.int64]
    """`LEAF` at a leaf, like `right`."""
    right: NDArray[np.int64]
    missing_left: NDArray[np.bool_]
    value: NDArray[np.float64]
    """(nodes, targets). A leaf's output; at an inner node, the mean output beneath it."""


def add_trees(features: Value, trees: Sequence[Tree]) -> Value:
    """Sum the trees' leaves: float32 (batch, features) to (batch, targets)."""
    tree_ids = np.concatenate([np.full(len(tree.left), i) for i, tree in enumerate(trees)])
    node_ids = np.concatenate([np.arange(len(tree.left)) for tree in trees])
    left = np.concatenate([tree.left for tree in trees])
    right = np.concatenate([tree.right for tree in trees])
    feature = np.concatenate([tree.feature for tree in trees])
    threshold = np.concatenate([tree.threshold for tree in trees])
    missing_left = np.concatenate([tree.missing_left for tree in trees])
    value = np.concatenate([tree.value for tree in trees])
    is_leaf = left == LEAF

    # Zeros are left out, which keeps pure leaves and contributions small and quick to add.
    written = (value != 0) & is_leaf[:, None]
    written[:, 0] |= is_leaf & ~written.any(axis=1)
    leaves, targets = np.nonzero(written)
    return features.graph.op(
        "TreeEnsembleRegressor",
        features,
        domain=ML_DOMAIN,
        n_targets=value.shape[1],
        nodes_treeids=tree_ids.tolist(),
        nodes_nodeids=node_ids.tolist(),
        nodes_modes=[b"LEAF" if leaf else b"BRANCH_LEQ" for leaf in is_leaf.tolist()],
        nodes_featureids=np.where(is_leaf, 0, feature).tolist(),
        nodes_values=_round_down(threshold).tolist(),
        nodes_truenodeids=np.where(is_leaf, 0, left).tolist(),
        nodes_falsenodeids=np.where(is_leaf, 0, right).tolist(),
        nodes_missing_value_tracks_true=missing_left.astype(int).tolist(),
        target_treeids=tree_ids[leaves].tolist(),
        target_nodeids=node_ids[leaves].tolist(),
        target_ids=targets.tolist(),
        target_weights=value[leaves, targets].tolist(),
    )


def _round_down(thresholds: NDArray[np.float64]) -> NDArray[np.float32]:
    """The float32 that splits float32 inputs alike. The nearest one might lie above an input."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def with_contributions(tree: Tree, topic_of: Sequence[int], topics: int, target: int = 0) -> Tree:
    """Append a target for each topic: how far splits on its features moved `target`.

    `topic_of` gives each feature's topic. A leaf's contributions add up to its value less the
    root's (Saabas's path attribution).
    """
    moved = np.zeros((len(tree.left), topics))
    for node in np.flatnonzero(tree.left != LEAF):
        for child in (tree.left[node], tree.right[node]):
            moved[child] = moved[node]
            step = tree.value[child, target] - tree.value[node, target]
            moved[child, topic_of[tree.feature[node]]] += step
    return replace(tree, value=np.hstack([tree.value, moved]))


def from_forest(forest: ExtraTreesClassifier) -> list[Tree]:
    """Read any scikit-learn forest. The sum is its `predict_proba`, or a regressor's `predict`."""
    return [from_sklearn_tree(tree, 1 / len(forest.estimators_)) for tree in forest.estimators_]


def from_sklearn_tree(estimator: Any, weight: float = 1.0) -> Tree:
    """Read one fitted scikit-learn tree, and scale its outputs by `weight`."""
    nodes = estimator.tree_
    return Tree(
        feature=nodes.feature.copy(),
        threshold=nodes.threshold.copy(),
        left=nodes.children_left.copy(),
        right=nodes.children_right.copy(),
        missing_left=nodes.missing_go_to_left.astype(bool),
        value=nodes.value.reshape(nodes.node_count, -1) * weight,
    )


def from_lightgbm(booster: Booster) -> list[Tree]:
    """Read a booster up to its best iteration. The sum is its raw score, one target a class."""
    dump = booster.dump_model()
    targets = dump["num_tree_per_iteration"]
    return [
        _read_lightgbm_tree(info["tree_structure"], np.eye(targets)[index % targets])
        for index, info in enumerate(dump["tree_info"])
    ]


def _read_lightgbm_tree(root: Mapping[str, Any], target: NDArray[np.float64]) -> Tree:
    nodes, left = [root], []
    for node in nodes:  # grows as it goes: breadth first
        if "left_child" in node:
            left.append(len(nodes))
            nodes += [node["left_child"], node["right_child"]]
        else:
            left.append(LEAF)

    value = np.array([node.get("leaf_value", 0.0) for node in nodes], np.float64)
    count = np.array([max(node.get("leaf_count", 1), 1) for node in nodes], np.float64)
    for parent in reversed(range(len(nodes))):
        if left[parent] != LEAF:
            children = slice(left[parent], left[parent] + 2)
            count[parent] = count[children].sum()
            value[parent] = value[children] @ count[children] / count[parent]

    return Tree(
        feature=np.array([node.get("split_feature", 0) for node in nodes]),
        threshold=np.array([_lightgbm_threshold(node) for node in nodes]),
        left=np.array(left),
        right=np.array([LEAF if child == LEAF else child + 1 for child in left]),
        missing_left=np.array([_lightgbm_missing_left(node) for node in nodes]),
        value=np.outer(value, target),
    )


def _lightgbm_threshold(node: Mapping[str, Any]) -> float:
    threshold = node.get("threshold", 0.0)
    if node.get("decision_type", "<=") != "<=" or node.get("missing_type") == "Zero":
        raise ValueError("Categorical splits and zero_as_missing cannot be exported.")
    # LightGBM reads anything this close to zero as zero, and its dump writes infinity as 1e300.
    if threshold == -_LIGHTGBM_ZERO:
        return float(np.nextafter(threshold, -1))
    return np.inf if threshold >= 1e300 else float(threshold)


def _lightgbm_missing_left(node: Mapping[str, Any]) -> bool:
    if node.get("missing_type") == "NaN":
        return bool(node["default_left"])
    # The feature was never missing in training, and LightGBM then reads NaN as zero.
    return bool(node.get("threshold", 0.0) >= 0)
