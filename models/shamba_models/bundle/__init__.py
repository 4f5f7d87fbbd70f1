"""A model as it is kept and served: an ONNX graph and a manifest. No pickle."""

from shamba_models.bundle.files import Bundle
from shamba_models.bundle.manifest import Check, Manifest
from shamba_models.bundle.parity import Reference, check_parity

__all__ = ["Bundle", "Check", "Manifest", "Reference", "check_parity"]
