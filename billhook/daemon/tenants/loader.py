"""Where a shard's models come from when they are not in memory."""

import logging
from dataclasses import asdict

from billhook.connectors.state.checkpoints import read_blob
from billhook.connectors.state.protocols import Blobs
from billhook.core.classifier import Classifier
from billhook.core.settings import ModelSettings
from billhook.errors import BadModel, Lost, NewerModel

log = logging.getLogger("billhook")


class ModelLoader:
    def __init__(self, blobs: Blobs, settings: ModelSettings) -> None:
        self._blobs, self._settings = blobs, settings
        self._warned = False

    def read(self, tenant: str, blob: str) -> bytes:
        return read_blob(self._blobs, blob, f"the stored model of tenant {tenant!r}")

    def new(self) -> Classifier:
        return Classifier(**asdict(self._settings))

    def load(self, tenant: str, blob: str, is_champion: bool = True) -> Classifier:
        """Raises `Lost` if it is damaged."""
        try:
            model = Classifier.from_bytes(self.read(tenant, blob))
        except NewerModel:
            raise
        except BadModel:
            raise Lost(f"the stored model of tenant {tenant!r} is damaged", which=blob) from None
        if is_champion and model.settings != self._settings and not self._warned:
            self._warned = True
            kept = asdict(model.settings).items() - asdict(self._settings).items()
            log.warning(
                "tenant %r keeps its own settings (%s); the daemon's apply to new tenants, "
                "and `billhook tenant challenge` changes a tenant's",
                tenant,
                ", ".join(f"{key}={value}" for key, value in sorted(kept)),
            )
        return model
