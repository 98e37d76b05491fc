"""What an environment shows and accepts: names, bounds and the kind of action."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Literal, Self

from mimic_jax.errors import MimicError, did_you_mean

Head = Literal["q_values", "logits", "choice", "clip", "tanh"]
"""How a policy's outputs become an action.

Discrete actions take the first largest output: of `q_values`, of `logits` (any scores), or of
`choice` (1 for the chosen action and 0 elsewhere). Continuous actions `clip` the outputs to the
action bounds, or pass them through `tanh` and rescale to the bounds.
"""

DISCRETE_HEADS = ("q_values", "logits", "choice")


@dataclasses.dataclass(frozen=True)
class Spaces:
    """A flat observation and either one of several actions or a vector of them."""

    feature_names: tuple[str, ...]
    feature_low: tuple[float, ...]
    feature_high: tuple[float, ...]
    observation_shape: tuple[int, ...]
    """Before flattening. `()` is a single Discrete observation, whose features are one-hot."""
    action_names: tuple[str, ...]
    action_low: tuple[float, ...] = ()
    """Empty, like `action_high`, when actions are discrete."""
    action_high: tuple[float, ...] = ()

    @property
    def n_features(self) -> int:
        return len(self.feature_names)

    @property
    def n_actions(self) -> int:
        """The number of choices, or the length of a continuous action."""
        return len(self.action_names)

    @property
    def one_hot(self) -> bool:
        """Whether the observation is one of several states, with a feature for each."""
        return self.observation_shape == () and self.n_features > 1

    @property
    def discrete(self) -> bool:
        return not self.action_low

    def renamed(
        self, features: Sequence[str] | None = None, actions: Sequence[str] | None = None
    ) -> Self:
        """The same spaces under the given names; `None` keeps the present ones."""
        return dataclasses.replace(
            self,
            feature_names=_checked_names("feature", features, self.feature_names),
            action_names=_checked_names("action", actions, self.action_names),
        )

    def columns(self, features: Sequence[str] | None) -> tuple[int, ...]:
        """Where the named features are, in order; all of them for `None`."""
        if features is None:
            return tuple(range(self.n_features))
        if not features:
            raise MimicError("A list of features must name at least one.")
        for name in features:
            if name not in self.feature_names:
                listed = f" The features are {', '.join(self.feature_names[:40])}."
                hint = did_you_mean(name, self.feature_names) or listed
                raise MimicError(f"There is no feature {name!r}.{hint}")
        return tuple(i for i, name in enumerate(self.feature_names) if name in features)

    def describe(self) -> str:
        kind = "discrete" if self.discrete else "continuous"
        return f"{self.n_features} features and {self.n_actions} {kind} actions"


def _checked_names(
    kind: str, names: Sequence[str] | None, present: tuple[str, ...]
) -> tuple[str, ...]:
    if names is None:
        return present
    if isinstance(names, str) or not all(isinstance(n, str) and n.strip() for n in names):
        raise MimicError(f"The {kind} names must be a list of non-empty strings, not {names!r}.")
    if len(names) != len(present):
        raise MimicError(f"Got {len(names)} {kind} names for {len(present)} {kind}s.")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise MimicError(f"The {kind} name {name!r} is given {count} times.")
    return tuple(names)
