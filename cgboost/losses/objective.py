"""A loss bound to its training rows.

An `Objective` holds the loss's derivatives, and does the three minimisations that boosting needs:
the starting constant, the step along a direction, and the value of each leaf. The base class needs
only a loss's `value` and `gradient`. The built-in losses subclass it with compiled loops and closed
forms. Scores here have shape (outputs, rows).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from cgboost.losses.search import minimise
from cgboost.runtime._elementary import log
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.weights import Segments, Weights, reduce

if TYPE_CHECKING:
    from cgboost.losses.base import Loss

_MAX_START_SWEEPS = 200
_ENDLESS_SHIFT = 1.0  # the most that a leaf with no minimiser moves, near its Newton step
_ROUNDING = 1e-6  # allows for a user's loss that computes in single precision


class Targets(NamedTuple):
    y: Floats
    weights: Weights
    n_outputs: int = 1
    groups: Array | None = None  # a number for each row's group or query
    are_classes: bool = False  # the outputs share a softmax, so only their differences matter


Scored: TypeAlias = tuple[Targets, Floats]  # with a raw score for each row


class Objective:
    #: No search moves a raw score further than this. Under a link the best move may be infinite.
    max_move = 1e100
    #: Under a link, how far a leaf may move beyond the log of its Newton step.
    step_slack = 4.0
    #: Whether `first_guess` is a closed form for the best start, when there is no offset.
    guesses_exactly = False

    def __init__(self, loss: Loss, targets: Targets, pool: Pool) -> None:
        self.loss, self.targets, self.pool = loss, targets, pool
        self.y, self.weights, self.n_outputs = targets.y, targets.weights, targets.n_outputs
        self.gradient = np.empty((self.n_outputs, len(self.y)))
        self.hessian: Floats | None = None
        self._is_coupled: bool | None = None  # found out when first needed
        self.has_link = loss.link not in (None, "identity")
        if self.has_link:
            self.max_move = 30.0

    @property
    def has_curvature(self) -> bool:
        """Whether a Newton step makes sense. If so, a `hessian` of None is 1 for every row."""
        return self.hessian is not None

    def evaluate(self, raw: Floats) -> float:
        """Return the mean loss, and store the derivatives in `gradient` and `hessian`."""
        self.gradient = self.gradient_at(raw)
        if not np.isfinite(self.gradient).all():
            raise ValueError(
                f"{type(self.loss).__name__}.gradient returned NaN or infinity; check the loss, "
                "and the scale of y, offset and learning_rate"
            )
        hessian = self.loss.hessian(_by_row(self.y[None]), _by_row(raw))
        self.hessian = None if hessian is None else self._checked("hessian", hessian, raw)
        if self.hessian is not None and not self._is_convex(self.hessian):
            self.hessian = None  # a Newton step could diverge, so this round's leaves are searched
        return self.value_at(raw, self.weights)

    def _is_convex(self, hessian: Floats) -> bool:
        return (
            self.weights.peers.all(not (hessian < 0).any()) and self.weights.largest(hessian) != 0
        )

    def value_at(self, raw: Floats, weights: Weights) -> float:
        values = self.loss.value(_by_row(self.y[None]), _by_row(raw))
        return weights.mean(self._checked("value", values, raw[:1])[0])

    def gradient_at(self, raw: Floats) -> Floats:
        return self._checked(
            "gradient", self.loss.gradient(_by_row(self.y[None]), _by_row(raw)), raw
        )

    def _checked(self, name: str, result: Any, raw: Floats) -> Floats:
        if np.shape(result) != _by_row(raw).shape:
            raise ValueError(
                f"{type(self.loss).__name__}.{name} returned shape {np.shape(result)}; "
                f"it must give each row's, with shape {_by_row(raw).shape}"
            )
        return np.ascontiguousarray(np.asarray(result).T, np.float64).reshape(raw.shape)

    def first_guess(self) -> Floats:
        """Where `best_start` begins. With `guesses_exactly` and no offset, it ends there too."""
        return np.zeros(self.n_outputs)

    def best_start(self, offset: Floats | None) -> Floats:
        """The constants that, added to the offset, minimise the loss."""
        start = self.first_guess()
        if offset is None and self.guesses_exactly:
            return start
        if offset is None:
            offset = np.zeros_like(self.gradient)
        else:
            start = start - [self.weights.mean(row) for row in offset]
        if self.n_outputs == 1 and self._ignores_shifts(offset + start[:, None]):
            return start
        for _ in range(_MAX_START_SWEEPS):
            raw = offset + start[:, None]
            self.evaluate(raw)
            move = -np.array([self.weights.mean(row) for row in self.gradient])
            if self.hessian is not None and self.n_outputs > 1:
                move /= np.maximum([self.weights.mean(row) for row in self.hessian], 1e-12)
            move /= np.abs(move).max() or 1.0
            move *= self.best_step(raw, np.broadcast_to(move[:, None], raw.shape), self.weights)
            start = start + move
            if self.n_outputs == 1 or np.abs(move).max() < 1e-10:
                break
        return start

    def _ignores_shifts(self, raw: Floats) -> bool:
        """Whether adding a constant to every score leaves the loss as it is, as with Cox's loss.

        A search for the best constant would then never settle.
        """
        value = self.evaluate(raw)
        slope = abs(self.weights.mean(self.gradient[0]))
        if slope <= _ROUNDING * self.weights.mean(np.abs(self.gradient[0])):
            return True
        # With weights, such a loss can have a mean gradient other than 0, so its values decide.
        change = max(abs(self.value_at(raw + shift, self.weights) - value) for shift in (-1, 1))
        return change <= 1e-3 * slope and slope > _ROUNDING * abs(value)

    def best_step(self, raw: Floats, direction: Floats, weights: Weights) -> float:
        """The multiple of `direction` that minimises the loss."""
        longest = weights.largest(direction)
        if longest == 0:
            return 0.0
        unit = direction / longest

        def slope(moves: Floats) -> Floats:
            gradient = self.gradient_at(raw + moves[0] * unit)
            return np.array([weights.mean((gradient * unit).sum(axis=0))])

        move = float(minimise(slope, 1, self.max_move)[0])
        # If the loss is not convex, the search may have crossed a ridge to a worse point. The move
        # is halved until the loss is no higher than it was.
        ceiling = self.value_at(raw, weights)
        ceiling += 1e-14 * abs(ceiling)
        for _ in range(40):
            if self.value_at(raw + move * unit, weights) <= ceiling:
                return move / longest
            move /= 2
        return 0.0

    def best_shifts(self, raw: Floats, output: int, leaves: Segments) -> Floats:
        """The amount that each leaf should add to its rows' scores to minimise their loss."""
        leaf_of_row = np.zeros(len(self.y), np.intp)
        for leaf, (start, stop) in enumerate(leaves.bounds):
            leaf_of_row[leaves.rows[start:stop]] = leaf
        moved = raw.copy()
        if self._couples_rows(raw):
            # One leaf's best value depends on the others', so they take one step together.
            pulls = -reduce.sums(self.gradient[output], self.weights, leaves, self.pool)
            pulls /= reduce.sums(np.ones(len(self.y)), self.weights, leaves, self.pool)
            direction = np.zeros_like(raw)
            direction[output] = pulls[leaf_of_row]
            return pulls * self.best_step(raw, direction, self.weights)

        def slope(shifts: Floats) -> Floats:
            moved[output] = raw[output] + shifts[leaf_of_row]
            return reduce.sums(self.gradient_at(moved)[output], self.weights, leaves, self.pool)

        shifts = minimise(slope, len(leaves.bounds), self.max_move)
        # A leaf that holds one class, or only zero counts, has no minimiser. A long move would
        # overfit, so it gets a short one.
        is_endless = np.abs(shifts) >= self.max_move
        if self.has_link:
            side = np.sign(shifts)
            with np.errstate(all="ignore"):
                is_endless = side * slope(side * self.max_move) <= 0
        return np.where(is_endless, np.clip(shifts, -_ENDLESS_SHIFT, _ENDLESS_SHIFT), shifts)

    def _couples_rows(self, raw: Floats) -> bool:
        """Whether a row's gradient depends on other rows' scores, as under Cox's loss."""
        if self._is_coupled is None:
            moved = raw.copy()
            moved[:, ::2] += 1
            with np.errstate(all="ignore"):
                before, after = self.gradient_at(raw)[:, 1::2], self.gradient_at(moved)[:, 1::2]
            self._is_coupled = not self.weights.peers.all(np.allclose(before, after, _ROUNDING, 0))
        return self._is_coupled

    def damped(self, newton_steps: Floats, rate: float) -> Floats:
        """Turn Newton steps into leaf values, by applying the rate and limiting large moves."""
        moves = newton_steps * rate
        if not self.has_link or np.abs(moves).max() <= self.step_slack:
            return moves
        # A leaf whose odds or counts are r times their prediction should move by about log r, but
        # its Newton step is about r. On a rare class or a large count, the fit would diverge.
        limit = self.step_slack + log(1 + np.abs(newton_steps))
        return np.asarray(np.clip(moves, -limit, limit))


def _by_row(raw: Floats) -> Floats:
    view = raw[0] if len(raw) == 1 else raw.T
    view.flags.writeable = False  # a user's loss must not edit the scores or the target
    return view
