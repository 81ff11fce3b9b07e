"""The model's settings, shared by the library, `evaluate` and the daemon."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from billhook.config import check_settings, setting
from billhook.core.storage.tags import stored
from billhook.errors import ConfigError

POLICIES = ("sdp", "kappa", "diversity", "best", "newest", "all")
OBJECTIVES = ("residual", "paper", "balanced")
MEMBERS = ("mixed", "trees", "scorers", "chunk-trees")
SOLVERS = ("lowrank", "scs")
DATE_ORDERS = ("auto", "day-first", "month-first")
ROUTERS = ("neighbour", "tree", "bayes")

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {"members": "chunk-trees", "objective": "paper", "solver": "scs", "vote": "majority"},
}


@stored("settings")
@dataclass(frozen=True)
class ModelSettings:
    seed: int = setting(0, "seed of every random choice", within=(0, 2**63 - 1))
    chunk_size: int = setting(100, "labels in a chunk", within=(1, 100_000))
    window_rows: int = setting(15_000, "rows kept to grow trees on", within=(1_000, 1_000_000))
    matrix_rows: int = setting(1_000, "rows in the error matrix", within=(10, 100_000))
    label_delay: int = setting(
        1_000,
        "records by which labels are late, on tables with a rare class",
        within=(0, 1_000_000),
    )
    prune_interval: int = setting(25, "elections between full prunes", within=(1, 1_000_000))
    pool_size: int = setting(60, "members in the pool", within=(2, 3_000))
    k: int = setting(25, "members that vote", within=(1, 3_000))
    policy: str = setting("sdp", "how voters are chosen", choices=POLICIES)
    objective: str = setting("residual", "the matrix that pruning minimises", choices=OBJECTIVES)
    solver: str = setting("lowrank", "the SDP solver", choices=SOLVERS)
    members: str = setting("mixed", "what the pool holds", choices=MEMBERS)
    vote: str = setting("weighted", "how voters are combined", choices=("weighted", "majority"))
    specialists: int = setting(0, "GDL specialists; 0 turns GDL off", within=(0, 32))
    specialist_field: str = setting("", "field that names the specialist a row starts in")
    budget: float = setting(0.4, "largest share of a chunk that GDL moves", within=(0, 1))
    router: str = setting("neighbour", "what picks the specialist that answers", choices=ROUTERS)
    ignore: str = setting("", "fields that are no features", many=True)
    categories: str = setting("", "fields whose values are names, even if numbers", many=True)
    date_order: str = setting("auto", "how to read a date such as 01/02/2025", choices=DATE_ORDERS)

    def __post_init__(self) -> None:
        check_settings(self)
        if idle := _idle(vars(self)):
            name, needs = min(idle.items())
            raise ConfigError(f"{name}={getattr(self, name)!r} has no effect without {needs}")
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
    def of(cls, preset: str = "default", **chosen: Any) -> ModelSettings:
        """Start from a preset; `chosen` settings override it."""
        if preset not in PRESETS:
            raise ConfigError(f"preset={preset!r} must be one of {', '.join(PRESETS)}")
        if unknown := chosen.keys() - {each.name for each in fields(cls)}:
            raise ConfigError(f"unknown setting {min(unknown)!r}")
        plain = {
            name: v.tolist() if hasattr(v, "tolist") else v for name, v in chosen.items()
        }  # numpy
        plain |= {
            name: _listed(name, plain[name]) for name in plain.keys() & {"ignore", "categories"}
        }
        if "k" not in plain and isinstance(plain.get("pool_size"), int):
            plain["k"] = _usual_k(plain["pool_size"])
        # What a preset says of a part that `chosen` has turned off is no mistake of the user's.
        idle = _idle(vars(cls()) | PRESETS[preset] | {"policy": plain.get("policy", cls.policy)})
        return cls(**{name: v for name, v in PRESETS[preset].items() if name not in idle} | plain)

    def but(self, **chosen: Any) -> ModelSettings:
        """Return these settings with some changed, less any that would then have no effect.

        >>> ModelSettings(specialists=4, router="tree").but(specialists=0) == ModelSettings()
        True
        """
        usual = vars(ModelSettings()) | {"k": _usual_k(self.pool_size)}
        own = vars(self).items() - usual.items()
        idle = _idle(vars(self) | chosen)
        return self.of(**{name: value for name, value in own if name not in idle} | chosen)


def field_names(listed: str) -> tuple[str, ...]:
    """Only commas part the names of fields, since a name may hold a space."""
    return tuple(filter(None, map(str.strip, listed.split(","))))


def _listed(setting_name: str, names: Any) -> Any:
    if isinstance(names, str) or not isinstance(names, Iterable):
        return "" if names is None else names
    spelled = sorted(map(str, names))
    if any("," in name for name in spelled):
        raise ConfigError(f"{setting_name} cannot name a field that has a comma; rename the field")
    return ",".join(spelled)


def _usual_k(pool_size: int) -> int:
    return max(1, min(ModelSettings.k, pool_size))


def _idle(values: dict[str, Any]) -> dict[str, str]:
    """Return the settings that were changed but can have no effect, with what each would need."""
    needs, policy = {}, values["policy"]
    if values["specialists"] < 2:
        needs = dict.fromkeys(
            ("specialists", "specialist_field", "router"), "2 or more specialists"
        )
        needs["budget"] = "specialists; to limit false positives, set max_false_positives"
    if policy != "sdp":
        needs |= dict.fromkeys(("solver", "prune_interval"), "policy=sdp")
    if policy not in ("sdp", "best"):
        needs["objective"] = "policy=sdp or policy=best"
    if policy == "all":
        needs["k"] = "a policy that prunes"
    usual = vars(ModelSettings) | {"k": _usual_k(values["pool_size"])}
    return {name: need for name, need in needs.items() if values[name] != usual[name]}


@stored("verdict-rule")
@dataclass(frozen=True)
class VerdictRule:
    """How probabilities become a label. It changes nothing that is learned.

    Where `good_label` is not a class, the label is the likeliest class.
    """

    max_false_positives: float = setting(
        0.0, "largest share of good records to give another label; 0 for no budget"
    )
    good_label: str = setting("ham", "the label of a good record")
    threshold: float = setting(
        0.0,
        "chance of not being good above which a record gets another label; 0.5 for the likeliest "
        "class; 0 to leave it to the budget, or else to a cautious default",
    )
    min_good_labels: int = setting(
        100, "good labels that a text model needs before it gives a label", within=(0, 1_000_000)
    )

    def __post_init__(self) -> None:
        share = self.max_false_positives
        check_settings(self)
        if not (share == 0 or 0.0002 <= share <= 0.5):
            raise ConfigError(f"max_false_positives={share!r} must be 0, or from 0.0002 to 0.5")
        if not (self.threshold == 0 or 0.5 <= self.threshold < 1):
            raise ConfigError(f"threshold={self.threshold!r} must be 0, or from 0.5 to under 1")

    @classmethod
    def likeliest(cls, max_false_positives: float = 0.0, good_label: str = "ham") -> VerdictRule:
        """Return the library's rule: the likeliest class or else the budget's, from the start."""
        threshold = 0.0 if max_false_positives else 0.5
        return cls(max_false_positives, good_label, threshold, min_good_labels=0)
