"""The model's settings, shared by the library, `evaluate` and the daemon."""

from dataclasses import dataclass, field, fields
from typing import Any

from billhook.errors import ConfigError

POLICIES = ("sdp", "kappa", "diversity", "best", "newest", "all")
OBJECTIVES = ("residual", "paper", "balanced")
MEMBERS = ("mixed", "trees", "scorers", "chunk-trees")
SOLVERS = ("lowrank", "scs")
ROUTERS = ("neighbour", "tree", "bayes")

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {"members": "chunk-trees", "objective": "paper", "solver": "scs", "vote": "majority"},
}


def _setting(default: Any, text: str, *, within: Any = None, choices: Any = None) -> Any:
    return field(default=default, metadata={"help": text, "within": within, "choices": choices})


@dataclass(frozen=True)
class ModelSettings:
    """Every field is an int, a float or a str, and carries its help text as metadata."""

    seed: int = _setting(0, "seed of every random choice", within=(0, 2**63 - 1))
    chunk_size: int = _setting(100, "labels in a chunk", within=(1, 100_000))
    window_rows: int = _setting(15_000, "rows kept to grow trees on", within=(1_000, 1_000_000))
    matrix_rows: int = _setting(1_000, "rows in the error matrix", within=(10, 100_000))
    prune_interval: int = _setting(25, "elections between full prunes", within=(1, 1_000_000))
    pool_size: int = _setting(60, "members in the pool", within=(2, 3_000))
    k: int = _setting(25, "members that vote", within=(1, 3_000))
    policy: str = _setting("sdp", "how voters are chosen", choices=POLICIES)
    objective: str = _setting("residual", "the matrix that pruning minimises", choices=OBJECTIVES)
    solver: str = _setting("lowrank", "the SDP solver", choices=SOLVERS)
    members: str = _setting("mixed", "what the pool holds", choices=MEMBERS)
    vote: str = _setting("weighted", "how voters are combined", choices=("weighted", "majority"))
    specialists: int = _setting(0, "GDL specialists; 0 turns GDL off", within=(0, 32))
    specialist_field: str = _setting("", "field that names the specialist a row starts in")
    budget: float = _setting(0.4, "largest share of a chunk that GDL moves", within=(0, 1))
    router: str = _setting("neighbour", "what picks the specialist that answers", choices=ROUTERS)

    def __post_init__(self) -> None:
        for setting in fields(self):
            name, value, kind = setting.name, getattr(self, setting.name), type(setting.default)
            within, choices = setting.metadata["within"], setting.metadata["choices"]
            if isinstance(value, bool) or not isinstance(
                value, (int, float) if kind is float else kind
            ):
                raise ConfigError(f"{name}={value!r} must be of type {kind.__name__}")
            if within and not within[0] <= value <= within[1]:
                raise ConfigError(f"{name}={value} must be from {within[0]} to {within[1]}")
            if choices and value not in choices:
                raise ConfigError(f"{name}={value!r} must be one of {', '.join(choices)}")
        if self.k > self.pool_size:
            raise ConfigError(f"k={self.k} exceeds pool_size={self.pool_size}; lower k")
        if 2 * self.chunk_size > self.window_rows:
            raise ConfigError(
                f"chunk_size={self.chunk_size} exceeds half of window_rows={self.window_rows}; "
                "raise window_rows"
            )

    @property
    def has_scorers(self) -> bool:
        return self.members in ("mixed", "scorers")

    @classmethod
    def of(cls, preset: str = "default", **chosen: Any) -> "ModelSettings":
        """Start from a preset; `chosen` settings override it."""
        if preset not in PRESETS:
            raise ConfigError(f"preset={preset!r} must be one of {', '.join(PRESETS)}")
        if unknown := chosen.keys() - {setting.name for setting in fields(cls)}:
            raise ConfigError(f"unknown setting {min(unknown)!r}")
        plain = {name: v.item() if hasattr(v, "item") else v for name, v in chosen.items()}  # numpy
        if "k" not in plain and isinstance(plain.get("pool_size"), int):
            plain["k"] = max(1, min(cls.k, plain["pool_size"]))
        return cls(**(PRESETS[preset] | plain))


@dataclass(frozen=True)
class Budget:
    """It changes which label is answered, and nothing that is learned."""

    max_false_positives: float = field(
        default=0.0,
        metadata={"help": "largest share of good records to give another label; 0 for no limit"},
    )
    good_label: str = field(default="ham", metadata={"help": "the label of a good record"})

    def __post_init__(self) -> None:
        share = self.max_false_positives
        if not isinstance(share, int | float) or not (share == 0 or 0.0002 <= share <= 0.5):
            raise ConfigError(f"max_false_positives={share!r} must be 0, or from 0.0002 to 0.5")
