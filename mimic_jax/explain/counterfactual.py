"""The smallest change to an observation that gives another action.

Where every tree is at a fixed leaf, the outputs are linear. Such cells are searched nearest first,
until the next one is further away than the best change found.
"""

import heapq
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mimic_jax.errors import MimicError
from mimic_jax.explain import states
from mimic_jax.student import Student
from mimic_jax.trees import plain

MOST_CELLS = 10_000
"""Trees for several actions can overlap in far more cells than they have leaves."""
# Shares of a sum's magnitude by which to overshoot a boundary, until float32 agrees.
_MARGINS = (2e-7, 2e-6, 2e-5, 2e-4)


class Change(NamedTuple):
    observation: np.ndarray | None
    """Flat, in float32. None when no other action was found within the observation's bounds."""
    action: Any
    """What the student does there."""
    distance: float
    """The sum of the features' changes, each as a share of the range seen in training."""
    complete: bool
    """False when the search stopped at its limit, so that a smaller change may exist."""


class _Side(NamedTuple):
    """The half-space `weights @ x >= bound`."""

    weights: np.ndarray
    bound: float


class _Cell(NamedTuple):
    nodes: tuple[int, ...]
    low: np.ndarray
    high: np.ndarray
    slanted: tuple[_Side, ...]


def smallest_change(student: Student, observation: ArrayLike, by: float = 0.1) -> Change:
    """A continuous action counts as another once a component moves `by` this share of its range."""
    if not 0 < by <= 1:
        raise MimicError(f"'by' is a share of the action's range, above 0 and up to 1, not {by}.")
    search = _Search(student, states.as_row(student, observation), by)
    return search.among_states() if student.spaces.one_hot else search.among_cells()


def _just_above(threshold: np.ndarray) -> float:
    """Trees take subnormal numbers for 0, so the step up from 0 goes past them."""
    return float(np.nextafter(threshold, np.float32(np.inf))) if threshold else plain.SMALLEST


class _Search:
    def __init__(self, student: Student, row: np.ndarray, by: float) -> None:
        self.student, self.trees, self.row = student, student.each_tree(), row.astype(float)
        self.action = states.actions(student, row[None])[0]
        self.step = by * states.action_ranges(student)
        low, high = states.seen_range(student)
        self.scale = np.where(high > low, high - low, 1).astype(float)

    def among_states(self) -> Change:
        """Between one-hot states lies nothing, and all are equally far: take the next in number."""
        numbers = np.arange(len(self.row))
        for state in np.argsort(np.abs(numbers - self.row.argmax()), kind="stable"):
            if change := self._replayed(numbers == state):
                return change
        return Change(None, None, np.inf, True)

    def among_cells(self) -> Change:
        spaces, best, order = (
            self.student.spaces,
            Change(None, None, np.inf, True),
            itertools.count(),
        )
        low, high = (
            np.minimum(spaces.feature_low, self.row),
            np.maximum(spaces.feature_high, self.row),
        )
        queue = [(0.0, next(order), _Cell((0,) * len(self.trees), low, high, ()))]
        for _ in range(MOST_CELLS):
            if not queue or queue[0][0] >= best.distance:
                return best
            cell = heapq.heappop(queue)[2]
            at = zip(self.trees, cell.nodes, strict=True)
            unsettled = [i for i, (tree, node) in enumerate(at) if tree.children[node, 0] != node]
            if not unsettled:
                for goal in self._goals(cell):
                    best = self._reach(cell, goal, best)
                continue
            for part in self._halves(cell, unsettled[0]):
                if (least := self._at_least(part)) < best.distance:
                    heapq.heappush(queue, (least, next(order), part))
        return best._replace(complete=False)

    def _halves(self, cell: _Cell, index: int) -> Iterator[_Cell]:
        tree, node = self.trees[index], cell.nodes[index]
        feature, threshold = tree.feature[node], plain.as_float32(tree.threshold[node])
        for child, sign in zip(tree.children[node].tolist(), (-1, 1), strict=True):
            part = cell._replace(nodes=(*cell.nodes[:index], child, *cell.nodes[index + 1 :]))
            if tree.slant[node]:
                weights = np.zeros(len(self.row))
                weights[feature] += sign
                weights[tree.second_feature[node]] += sign * tree.slant[node]
                yield part._replace(slanted=(*cell.slanted, _Side(weights, sign * threshold)))
                continue
            low, high = cell.low.copy(), cell.high.copy()
            if sign < 0:
                high[feature] = min(high[feature], threshold)
            else:
                low[feature] = max(low[feature], _just_above(threshold))
            if low[feature] <= high[feature]:
                yield part._replace(low=low, high=high)

    def _goals(self, cell: _Cell) -> Iterator[_Side]:
        """The half-spaces in which the cell's outputs give another action."""
        slopes, intercepts = states.linear_form(self.trees, cell.nodes)
        if self.student.spaces.discrete:
            slopes, intercepts = slopes - slopes[self.action], intercepts - intercepts[self.action]
            rivals = np.delete(np.arange(len(slopes)), self.action)
            yield from (_Side(slopes[i], -intercepts[i]) for i in rivals)
            return
        spaces = self.student.spaces
        for i, sign in itertools.product(range(len(slopes)), (-1, 1)):
            low, high = spaces.action_low[i], spaces.action_high[i]
            wanted = float(self.action[i]) + sign * self.step[i]
            if self.student.head == "tanh" and low < wanted < high:
                wanted = np.arctanh((2 * wanted - high - low) / (high - low))
            elif self.student.head == "tanh" or not low <= wanted <= high:
                continue
            yield _Side(sign * slopes[i], sign * (wanted - intercepts[i]))

    def _reach(self, cell: _Cell, goal: _Side, best: Change) -> Change:
        """The better of `best` and the nearest point of the cell that meets the goal."""
        for margin in _MARGINS:
            point = self._nearest(cell, [goal, *cell.slanted], margin, best.distance)
            if point is None or self._distance(point) >= best.distance:
                break
            if change := self._replayed(point):
                return change
        return best

    def _nearest(
        self, cell: _Cell, sides: list[_Side], margin: float, limit: float
    ) -> np.ndarray | None:
        start = np.clip(self.row, cell.low, cell.high)
        magnitudes = np.abs(start) + self.scale
        sides = [
            _Side(w, bound + margin * (np.abs(w) @ magnitudes + abs(bound)) * w.any())
            for w, bound in sides
        ]
        point = self._cheapest_first(cell, sides[0])
        if point is None or self._distance(point) >= limit:
            return None
        if all(side.weights @ point >= side.bound for side in sides[1:]):
            return point
        return self._programmed(cell, sides)

    def _cheapest_first(self, cell: _Cell, side: _Side) -> np.ndarray | None:
        """Within a box, one half-space is reached by spending the strongest features first."""
        point = np.clip(self.row, cell.low, cell.high)
        missing, strengths = side.bound - side.weights @ point, np.abs(side.weights) * self.scale
        for i in np.argsort(-strengths)[: np.count_nonzero(strengths)]:
            if missing <= 0:
                break
            wanted = point[i] + missing / side.weights[i]
            moved = min(max(wanted, cell.low[i]), cell.high[i])
            missing = 0 if moved == wanted else missing - side.weights[i] * (moved - point[i])
            point[i] = moved
        return point if missing <= 0 else None

    def _programmed(self, cell: _Cell, sides: list[_Side]) -> np.ndarray | None:
        """A linear program over each feature's rise and fall, in shares of its range."""
        from scipy.optimize import linprog

        start = np.clip(self.row, cell.low, cell.high)
        weights, bounds = map(np.array, zip(*sides, strict=True))
        gains = weights * self.scale
        norms = np.where(gains.any(1), np.abs(gains).max(1), 1)
        room = np.concatenate([cell.high - start, start - cell.low]) / np.tile(self.scale, 2)
        solved = linprog(
            np.ones(len(room)),
            A_ub=np.hstack([-gains, gains]) / norms[:, None],
            b_ub=(weights @ start - bounds) / norms,
            bounds=np.stack([np.zeros(len(room)), room], axis=1),
        )
        return (
            start + np.subtract(*solved.x.reshape(2, -1)) * self.scale if solved.success else None
        )

    def _at_least(self, cell: _Cell) -> float:
        points = [self._cheapest_first(cell, side) for side in cell.slanted]
        nearest = points or [np.clip(self.row, cell.low, cell.high)]
        return max(np.inf if point is None else self._distance(point) for point in nearest)

    def _distance(self, point: np.ndarray) -> float:
        return float((np.abs(point - self.row) / self.scale).sum())

    def _replayed(self, point: np.ndarray) -> Change | None:
        """The change to `point`, if the float32 student really acts differently there."""
        if not np.abs(point, dtype=float).max() <= np.finfo(np.float32).max:
            return None
        row = point.astype(np.float32)
        action = states.actions(self.student, row[None])[0]
        if self.student.spaces.discrete:
            differs = action != self.action and action >= 0
        else:
            differs = (np.abs(action - self.action) >= self.step).any()
        return Change(row, action, self._distance(row), True) if differs else None
