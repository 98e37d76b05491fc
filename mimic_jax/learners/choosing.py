"""Choose among candidate students, on episodes that neither train nor report."""

import dataclasses
import math

import numpy as np
from jax import Array

from mimic_jax import stats
from mimic_jax.budget import Budget
from mimic_jax.envs import GymnaxEnv
from mimic_jax.evaluation import failures, termination_is_good
from mimic_jax.policy import Policy, RandomPlay
from mimic_jax.rollout import Episodes
from mimic_jax.student import Student

KEPT_ADVANTAGE = 0.99
CONFIDENCE = 0.95
FINALISTS = (6, 3, 2)
"""How many candidates stay in the race each time their episodes are doubled."""
_FIRST_EPISODES = 8


@dataclasses.dataclass(eq=False)
class Candidate:
    student: Student
    size: int
    """The number of leaves it was allowed."""
    round: int
    episodes: Episodes
    """Every candidate plays the same sequence of start states, some for longer than others."""

    def mean(self, count: int | None = None) -> float:
        returns = self.episodes.returns[:count]
        return float(returns.mean()) if len(returns) else -math.inf

    def to_json(self) -> dict[str, float]:
        return {
            "size": self.size,
            "round": self.round,
            "leaves": self.student.leaves,
            "return": self.mean(),
            "episodes": len(self.episodes.returns),
        }


class Bench:
    """The teacher, random play and every candidate meet the same start states here.

    The standard is `target_return` if given, else 99% of the teacher's advantage over random play.
    When candidates are ranked, each parameter costs `parameter_price` of that advantage.
    """

    def __init__(
        self,
        key: Array,
        budget: Budget,
        teacher: Policy,
        target_return: float | None = None,
        screen_episodes: int | None = None,
        screen_steps: float = math.inf,
        parameter_price: float = 0.0,
    ) -> None:
        self._key, self._budget, self._teacher = key, budget, teacher
        self._target_return = target_return
        first = int(np.clip(screen_steps / budget.env.max_steps, 1, _FIRST_EPISODES))
        compiled = isinstance(budget.env, GymnaxEnv)
        if compiled and budget.left == math.inf:
            first = 128
        self._taught = budget.play(key, teacher, Episodes.none(), first)
        random = budget.play(key, RandomPlay(teacher.spaces), Episodes.none(), first)
        self.longest_episode = int(self._taught.lengths.max())
        self.random_return = float(random.returns.mean())
        self._price = parameter_price * self.advantage
        affordable = min(screen_steps, 64_000 if compiled else 16_000) / self._taught.lengths.mean()
        self.screen = screen_episodes or int(np.clip(2 ** round(math.log2(affordable)), first, 256))
        self.full = self.screen * 2 ** len(FINALISTS)

    @property
    def advantage(self) -> float:
        """The teacher's, over random play."""
        return max(float(self._taught.returns.mean()) - self.random_return, 0)

    @property
    def termination_is_good(self) -> bool:
        return termination_is_good(self._taught)

    def saw_termination(self, candidates: list[Candidate]) -> bool:
        """Whether any of their episodes, or of the teacher's, ended before the time limit."""
        played = (self._taught, *(candidate.episodes for candidate in candidates))
        return any(episodes.terminated.any() for episodes in played)

    def enter(self, student: Student, size: int, round: int) -> Candidate:
        candidate = Candidate(student, size, round, Episodes.none())
        self._extend(candidate, self.screen)
        return candidate

    def shortfall(self, candidate: Candidate) -> float:
        """How far the candidate seems to be below the standard, in teacher's advantages."""
        margins = self._margins(candidate)
        return float(-margins.mean() / max(self.advantage, 1e-12)) if len(margins) else math.inf

    def fail_far_more(self, candidates: list[Candidate]) -> bool:
        """Whether together they failed over twice as often as the teacher in the same episodes."""
        counts = {candidate: len(self._margins(candidate)) for candidate in candidates}
        own = sum(self._failures(c.episodes, count) for c, count in counts.items())
        return own > 2 * sum(self._failures(self._taught, count) for count in counts.values())

    def passes(self, candidate: Candidate, rival: Candidate | None = None) -> bool:
        """Whether it confidently meets the standard and fails no more often than the teacher.

        Given a `rival`, the standard is 99% of its advantage, and failures are compared with its.

        Episodes double while that looks likely. Only the full number can pass a candidate, so
        looking early costs no confidence.
        """
        while True:
            margins = self._margins(candidate, rival)
            count, model = len(margins), rival.episodes if rival else self._taught
            excess = self._failures(candidate.episodes, count) - self._failures(model, count)
            if count >= self.full:
                return stats.lower_bound(margins, CONFIDENCE) >= 0 and excess <= 0
            if not count or stats.upper_bound(margins, 0.75) < 0 or excess > 1:
                return False
            self._extend(candidate, min(2 * count, self.full))
            if len(self._margins(candidate, rival)) == count:
                return False

    def best(self, candidates: list[Candidate]) -> Candidate:
        """The winner of a race in which leaders play ever more: the best of few is often luck."""
        field = self._ranked(candidates, self.screen)
        for doubling, places in enumerate(FINALISTS, start=1):
            field = [c for c in field[:places] if not self._beaten(c, field[0])]
            if len(field) == 1:
                break
            for candidate in field:
                self._extend(candidate, self.screen * 2**doubling)
            field = self._ranked(field, min(len(c.episodes.returns) for c in field))
        return field[0]

    def leaders(self, candidates: list[Candidate], count: int) -> list[Candidate]:
        first = self.best(candidates)
        return [first, *(c for c in self._ranked(candidates, self.screen) if c is not first)][
            :count
        ]

    def keeps_up(self, candidate: Candidate, rival: Candidate) -> bool:
        """Whether, parameters paid for, it may well be as good as the rival."""
        for count in (self.screen, 4 * self.screen):
            self._extend(candidate, count)
            self._extend(rival, count)
            if self._beaten(candidate, rival, 0.9):
                return False
        return len(candidate.episodes.returns) > 1

    def beats(self, candidate: Candidate, rival: Candidate) -> bool:
        """Whether its mean is at least the rival's, over the full number of episodes."""
        for each in (rival, candidate):
            self._extend(each, self.full)
        count = min(len(candidate.episodes.returns), len(rival.episodes.returns))
        return count > 0 and candidate.mean(count) >= rival.mean(count)

    def _extend(self, candidate: Candidate, count: int) -> None:
        policy = candidate.student.policy
        candidate.episodes = self._budget.play(self._key, policy, candidate.episodes, count)

    def _margins(self, candidate: Candidate, rival: Candidate | None = None) -> np.ndarray:
        """Each episode's return less what the standard asks of it."""
        returns = candidate.episodes.returns
        if rival:
            self._extend(rival, len(returns))
        else:
            self._taught = self._budget.play(self._key, self._teacher, self._taught, len(returns))
        taught = (rival.episodes if rival else self._taught).returns[: len(returns)]
        if self._target_return is not None and not rival:
            return returns[: len(taught)] - self._target_return
        asked = KEPT_ADVANTAGE * taught + (1 - KEPT_ADVANTAGE) * self.random_return
        return returns[: len(taught)] - asked

    def _failures(self, episodes: Episodes, count: int) -> int:
        failed = failures(episodes, self._taught, self.random_return)
        if self._target_return is not None:
            failed &= episodes.returns < self._target_return
        return int(failed[:count].sum())

    def _cost(self, candidate: Candidate) -> float:
        return self._price and self._price * candidate.student.parameters

    def _ranked(self, candidates: list[Candidate], count: int) -> list[Candidate]:
        return sorted(
            candidates, key=lambda c: (self._cost(c) - c.mean(count), c.student.leaves, -c.round)
        )

    def _beaten(self, candidate: Candidate, leader: Candidate, confidence: float = 0.99) -> bool:
        count = min(len(candidate.episodes.returns), len(leader.episodes.returns))
        gaps = leader.episodes.returns[:count] - candidate.episodes.returns[:count]
        return stats.lower_bound(gaps, confidence) > self._cost(leader) - self._cost(candidate)


def sizes_below(limit: int) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12, 16 and so on."""
    ladder = {step << shift for step in (1, 3) for shift in range(limit.bit_length())}
    return sorted(size for size in ladder if size < limit)
