"""A bundle, and the two files that hold it."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from shamba_featurestore.errors import ShambaError
from shamba_models.bundle.manifest import FORMAT, Manifest

MANIFEST_FILE = "manifest.json"
GRAPH_FILE = "model.onnx"


@dataclass(frozen=True)
class Bundle:
    """A serialised ONNX graph with an output `probabilities`, and its manifest."""

    manifest: Manifest
    graph: bytes

    def manifest_as[M: Manifest](self, kind: type[M]) -> M:
        """Read the manifest as its kind's subclass."""
        try:
            return kind.model_validate_json(self.manifest.model_dump_json())
        except ValueError as error:
            raise ShambaError(
                f"Model {self.manifest.id or self.manifest.name}: its manifest is not that of "
                f"this kind of model. Train it again.\n{error}"
            ) from error

    def sealed(self, model_id: str) -> Self:
        """Name the model, and tie its manifest to this very graph."""
        seal = {"id": model_id, "graph_sha256": hashlib.sha256(self.graph).hexdigest()}
        return type(self)(self.manifest.model_copy(update=seal), self.graph)

    def files(self) -> dict[str, bytes]:
        """Give each file's name and content."""
        manifest = self.manifest.model_dump_json(indent=1).encode()
        return {GRAPH_FILE: self.graph, MANIFEST_FILE: manifest}

    @classmethod
    def read(cls, read_file: Callable[[str], bytes], subject: str) -> Self:
        """Load the files, refusing damage and formats that this version does not know."""
        manifest = read_manifest(read_file, subject)
        graph = _read(read_file, GRAPH_FILE, subject)
        if hashlib.sha256(graph).hexdigest() != manifest.graph_sha256:
            raise ShambaError(
                f"{subject}: {GRAPH_FILE} is not the graph that its manifest describes. "
                "Restore it from a backup, or train again."
            )
        return cls(manifest, graph)


def read_manifest(read_file: Callable[[str], bytes], subject: str) -> Manifest:
    """Load a bundle's manifest alone."""
    text = _read(read_file, MANIFEST_FILE, subject)
    try:
        found = json.loads(text)["format"]
        if found != FORMAT:
            raise ShambaError(
                f"{subject} has bundle format {found}, and this version of Shamba reads "
                f"{FORMAT}. Use the version that made it, or train again."
            )
        return Manifest.model_validate_json(text)
    except (ValueError, KeyError, TypeError) as error:
        raise ShambaError(
            f"{subject}: {MANIFEST_FILE} is damaged. Restore it from a backup, or train again."
        ) from error


def _read(read_file: Callable[[str], bytes], name: str, subject: str) -> bytes:
    try:
        return read_file(name)
    except FileNotFoundError as error:
        raise ShambaError(
            f"{subject} has no {name}. A bundle is a folder with {GRAPH_FILE} and {MANIFEST_FILE}."
        ) from error
