"""Register, shadow, promote and roll back. Every process sees a change on its next look."""

import builtins
import re
from collections.abc import Callable
from dataclasses import dataclass

import sqlalchemy as sa

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.store import Store
from shamba_models.bundle import Bundle, Manifest, Reference, check_parity
from shamba_models.bundle.files import read_manifest
from shamba_models.bundle.manifest import Kind
from shamba_models.registry.events import METADATA, MODEL_EVENTS, Action, Event, Role, State, replay
from shamba_models.serving.manifest import DayManifest

FOLDER = "models"
_LOCK = "models"


@dataclass(frozen=True)
class Entry:
    manifest: Manifest
    role: Role


class Registry:
    """Bundles never change once registered, so they are cached. Roles are read afresh."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._bundles: dict[str, Bundle] = {}

    def register(self, bundle: Bundle, reference: Reference) -> Bundle:
        """Check the graph against its reference, then keep it. Returns it with its new id."""
        manifest = bundle.manifest
        check_parity(bundle.graph, reference, manifest.name)
        self._check_fit(bundle)
        stem = re.sub(r"[^a-z0-9]+", "-", manifest.name.lower())[:40].strip("-") or "model"
        with self._store.lock(_LOCK):
            bundle = bundle.sealed(f"{stem}-{len(self._state().kinds) + 1}")
            for name, content in bundle.files().items():
                self._store.files.write(f"{FOLDER}/{bundle.manifest.id}/{name}", content)
            # The event goes last: a crash leaves files that nothing names, never the reverse.
            self._record("register", bundle.manifest)
        return bundle

    def promote(self, model_id: str, *, force: bool = False) -> None:
        """Make a model the live one of its kind. One that failed a check needs `force`."""
        bundle = self.load(model_id)
        self._check_fit(bundle)
        failed = [check for check in bundle.manifest.checks if not check.passed]
        if failed and not force:
            raise ShambaError(
                f'Model {model_id} failed the check "{failed[0].name}". {failed[0].detail} To '
                f"serve it all the same, run `shamba models promote {model_id} --force`."
            )
        with self._store.lock(_LOCK):
            if self._state().role_of(model_id) != "live":
                self._record("promote", bundle.manifest)

    def roll_back(self, kind: Kind = "day") -> Bundle:
        """Undo the latest promotion, and give the model that is live again."""
        with self._store.lock(_LOCK):
            promoted = self._state().promoted.get(kind, [])
            if len(promoted) < 2:
                raise ShambaError(
                    f"There is no earlier {kind} model to roll back to. "
                    "Choose one from `shamba models list` and promote it."
                )
            earlier = self.load(promoted[-2])
            self._check_fit(earlier)
            self._record("roll back", earlier.manifest)
        return earlier

    def shadow(self, model_id: str) -> None:
        """Have a day model score beside the live one, without being served."""
        bundle = self.load(model_id)
        self._check_fit(bundle)
        with self._store.lock(_LOCK):
            if bundle.manifest.kind != "day" or self._state().role_of(model_id) == "live":
                raise ShambaError(
                    f"Model {model_id} cannot be a shadow. Choose a day model that is not live."
                )
            self._record("shadow", bundle.manifest)

    def unshadow(self, model_id: str) -> None:
        """Stop a shadow."""
        manifest = self.load(model_id).manifest
        with self._store.lock(_LOCK):
            if model_id in self._state().shadows:
                self._record("unshadow", manifest)

    def live(self, kind: Kind = "day") -> Bundle | None:
        model_id = self._state().live(kind)
        return None if model_id is None else self.load(model_id)

    def shadows(self) -> builtins.list[Bundle]:
        state = self._state()
        return [self.load(model) for model in state.kinds if state.role_of(model) == "shadow"]

    def load(self, model_id: str) -> Bundle:
        if model_id not in self._bundles:
            if model_id not in self._state().kinds:
                raise ShambaError(f'There is no model "{model_id}". See `shamba models list`.')
            self._bundles[model_id] = Bundle.read(self._reader(model_id), f"Model {model_id}")
        return self._bundles[model_id]

    def list(self) -> builtins.list[Entry]:
        """Give every model, oldest first."""
        state = self._state()
        return [
            Entry(read_manifest(self._reader(model), f"Model {model}"), state.role_of(model))
            for model in state.kinds
        ]

    def history(self) -> builtins.list[Event]:
        """Give every change, oldest first. A roll-back names the model that it restored."""
        self._store.control.ensure(METADATA)
        query = sa.select(*MODEL_EVENTS.c[Event._fields]).order_by(MODEL_EVENTS.c.number)
        with self._store.control.engine.connect() as connection:
            return [Event(*row) for row in connection.execute(query)]

    def _state(self) -> State:
        return replay(self.history())

    def _reader(self, model_id: str) -> Callable[[str], bytes]:
        return lambda name: self._store.files.read(f"{FOLDER}/{model_id}/{name}")

    def _check_fit(self, bundle: Bundle) -> None:
        if bundle.manifest.kind == "day":
            bundle.manifest_as(DayManifest).require_fit(self._store.settings)

    def _record(self, action: Action, manifest: Manifest) -> None:
        event = Event(self._store.now(), action, manifest.id, manifest.kind)
        with self._store.control.engine.begin() as connection:
            connection.execute(MODEL_EVENTS.insert().values(event._asdict()))
