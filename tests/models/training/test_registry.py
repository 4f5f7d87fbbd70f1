import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from shamba_featurestore import ShambaError, Store
from shamba_featurestore.windows import window
from shamba_models.bundle import Check, Reference
from shamba_models.registry import Registry
from shamba_models.serving import DayModel
from tests.support.homes import make_store, steady
from tests.support.models import simple_model

WATER = '[channels.water]\nunit = "L"\n'
HEAT = '[channels.heat]\nunit = "C"\n'


def roles(shamba):
    return {row["id"]: row["role"] for row in shamba("models", "list", "--json").json}


def test_a_running_reader_follows_shadow_promote_and_roll_back(store, shamba):
    reader = Registry(Store(store.home))
    assert reader.live() is None
    first, second, third = (simple_model(store, promote=n == 0).manifest.id for n in range(3))
    shamba("models", "shadow", second)
    assert roles(shamba) == {first: "live", second: "shadow", third: "idle"}
    assert [bundle.manifest.id for bundle in reader.shadows()] == [second]

    for model in (second, third, third):
        shamba("models", "promote", model)
    assert (reader.live().manifest.id, reader.shadows()) == (third, [])
    for model in (second, first):
        assert shamba("models", "rollback", "--json").json == {"live": model}
        assert reader.live().manifest.id == model
    assert "no earlier day model" in shamba("models", "rollback", check=False).err
    assert shamba("models", "history", "--json").json[-1]["action"] == "roll back"


def test_a_shadow_can_be_stopped_and_the_live_model_cannot_be_one(store, shamba):
    live, other = (simple_model(store, promote=n == 0).manifest.id for n in range(2))
    shamba("models", "shadow", other)
    assert shamba("models", "shadow", other, "--stop", "--json").json == {"shadows": []}
    assert "cannot be a shadow" in shamba("models", "shadow", live, check=False).err


def test_a_graph_that_disagrees_with_its_model_is_not_registered(store):
    bundle = simple_model(store)
    rows = np.ones((4, len(bundle.manifest.inputs.features)), np.float32)
    other_model = Reference({"features": rows}, lambda x: np.full((len(x["features"]), 2), 0.5))
    with pytest.raises(ShambaError, match="not registered"):
        Registry(store).register(bundle, other_model)
    assert len(Registry(store).list()) == 1


@pytest.mark.parametrize(
    ("settings", "difference"),
    [
        (HEAT + WATER, "in the order water, heat, not heat, water"),
        (WATER.replace('"L"', '"gal"') + HEAT, 'water in "L", not "gal"'),
        (WATER + 'kind = "amount"\n' + HEAT, "water as the kind gauge, not amount"),
        ("slot_minutes = 30\n" + WATER + HEAT, "slots of 15 minutes, not 30"),
        (WATER, "the channel heat, which the home lacks"),
    ],
)
def test_a_model_is_refused_where_days_mean_something_else(tmp_path, shamba, settings, difference):
    bundle = simple_model(make_store(tmp_path / "home", WATER + HEAT), promote=False)
    shamba("models", "export", bundle.manifest.id, "--out", tmp_path / "bundle")
    changed = make_store(tmp_path / "home", settings)
    elsewhere = make_store(tmp_path / "elsewhere", settings)

    with pytest.raises(ShambaError, match=difference):
        DayModel(bundle, changed.settings)
    assert difference in shamba("models", "promote", bundle.manifest.id, check=False).err
    moved = shamba("models", "register", tmp_path / "bundle", "--home", elsewhere.home, check=False)
    assert difference in moved.err


def test_a_model_goes_on_as_before_when_a_channel_is_added(tmp_path):
    before = make_store(tmp_path / "before", WATER)
    after = make_store(tmp_path / "after", HEAT + WATER)
    bundle, readings = (
        simple_model(before),
        steady("d", "2026-03-01T00:00+03:00", 96, water=9, heat=1),
    )
    for store in (before, after):
        scores = DayModel(bundle, store.settings).score_days(window(readings, store.settings))
        assert scores.logit == pytest.approx([-0.3 * (9 - 5)], abs=1e-5)


def test_an_exported_model_serves_another_home(store, tmp_path, shamba):
    bundle, other = simple_model(store), make_store(tmp_path / "other")
    shamba("models", "export", bundle.manifest.id, "--out", tmp_path / "bundle")
    copy = shamba("models", "register", tmp_path / "bundle", "--home", other.home, "--json").json
    assert copy["simulated"]
    assert Registry(other).load(copy["id"]).graph == bundle.graph


def test_a_model_that_failed_a_check_goes_live_only_by_force(store, shamba):
    failed = Check(name="lock-out", passed=False, detail="It sees locks.")
    model = simple_model(store, promote=False, checks=[failed]).manifest.id
    assert "It sees locks." in shamba("models", "promote", model, check=False).err
    assert roles(shamba) == {model: "idle"}
    shamba("models", "promote", model, "--force")
    assert roles(shamba) == {model: "live"}


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.onnx", lambda old: old[:-1], "not the graph that its manifest describes"),
        ("manifest.json", lambda old: old[:40], "is damaged"),
        ("manifest.json", lambda old: json.dumps({"format": 2}).encode(), "bundle format 2"),
    ],
)
def test_a_damaged_or_newer_bundle_is_never_served(store, name, change, message):
    path = f"models/{simple_model(store).manifest.id}/{name}"
    store.files.write(path, change(store.files.read(path)))
    with pytest.raises(ShambaError, match=message):
        Registry(store).live()


def test_a_name_is_never_a_path_or_markup(store, shamba, tmp_path):
    model = simple_model(store, name="../<script>x").manifest.id
    assert model == "script-x-1"
    assert "no model" in shamba("models", "card", "../models/" + model, check=False).err
    assert "simulated data" in shamba("models", "card", model, "--out", tmp_path / "card.html").err
    page = (tmp_path / "card.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "simulated data" in page


def test_models_registered_at_once_get_ids_of_their_own(store):
    with ThreadPoolExecutor(4) as pool:
        bundles = list(pool.map(lambda _: simple_model(Store(store.home)), range(4)))
    assert len({bundle.manifest.id for bundle in bundles}) == 4
