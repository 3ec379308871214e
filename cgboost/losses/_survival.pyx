"""The survival losses' loops. No result depends on the order of the rows."""

import numpy as np

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t, uint64_t

from cgboost.runtime.primitives cimport bits_double, double_bits

include "../runtime/elementary.pxi"

cdef double LOWEST_SCORE = -300  # This far below the highest, so that squares of risks stay normal.
cdef double LEAST_RISK = 1e-150
cdef double MOST_REPEATS = 32  # The terms of Efron's sum for each tied row, whatever it weighs.


cdef struct Step:  # What one time's events add to the derivatives of the rows at risk.
    double hazard, curvature  # For a row that outlives them.
    double own_hazard, own_curvature  # For one of the events, which leaves the risk set in stages.


cdef class RiskSets:
    """Cox's partial likelihood, with Efron's correction for ties.

    `rows` are in order of time. Time k has its events from `bounds[2 * k]`, and then the rows that
    are censored before the next event from `bounds[2 * k + 1]`. `weights` line up with `rows`.
    """

    cdef const int64_t[::1] rows, bounds
    cdef const double[::1] weights
    cdef bint are_whole  # If so, a weight counts as that many tied rows.
    cdef int64_t n_times
    cdef double[::1] scores, risks, tied_weights
    cdef double[:, ::1] steps

    def __init__(self, rows, bounds, weights, bint are_whole):
        cdef int64_t k
        self.rows, self.bounds, self.weights, self.are_whole = rows, bounds, weights, are_whole
        self.n_times = len(bounds) // 2
        self.scores, self.risks = np.ones((2, len(rows)))
        self.steps, self.tied_weights = np.empty((self.n_times, 4)), np.empty(self.n_times)
        for k in range(self.n_times):
            self.tied_weights[k] = self.total(self.risks, 2 * k)

    def evaluate(self, const double[::1] raw, double[::1] gradient, double[::1] hessian):
        """Returns the summed loss, and writes its derivatives for one unit of each row's weight."""
        cdef double loss = 0, at_risk = 0, tied
        cdef int64_t k
        with nogil:
            self.gather(raw)
            for k in range(self.n_times - 1, -1, -1):
                at_risk += self.total(self.risks, 2 * k + 1)
                tied = self.total(self.risks, 2 * k)
                loss += self.efron(k, at_risk, tied) - self.total(self.scores, 2 * k)
                at_risk += tied
            self.scatter(gradient, hessian)
        return loss

    def hazards(self, const double[::1] raw):
        """Each time's hazard by Breslow's estimate and by Efron's, and the score they are for."""
        cdef double[:, ::1] hazards = np.empty((2, self.n_times))
        cdef double highest = self.gather(raw), at_risk = 0, tied
        cdef int64_t k
        for k in range(self.n_times - 1, -1, -1):
            at_risk += self.total(self.risks, 2 * k + 1)
            tied = self.total(self.risks, 2 * k)
            self.efron(k, at_risk, tied)
            at_risk += tied
            hazards[0, k] = self.tied_weights[k] / max(at_risk, LEAST_RISK)
            hazards[1, k] = (<Step*>&self.steps[k, 0]).hazard
        return np.asarray(hazards), highest

    cdef double gather(self, const double[::1] raw) noexcept nogil:
        # Sets the scores, less the highest, which it returns, and their exponentials.
        cdef int64_t i, n = self.rows.shape[0]
        cdef double highest = -INFINITY
        if not n:
            return 0
        cdef double* scores = &self.scores[0]
        cdef double* risks = &self.risks[0]
        for i in range(n):
            scores[i] = raw[self.rows[i]]
            highest = max(highest, scores[i])
        for i in range(n):
            scores[i] = max(scores[i] - highest, LOWEST_SCORE)
            risks[i] = exp_of(scores[i])
        return highest

    cdef inline double total(self, const double[::1] values, int64_t part) noexcept nogil:
        # Terms are rounded to a unit in which they add up exactly, and so in any order.
        cdef int64_t i, start = self.bounds[part], stop = self.bounds[part + 1]
        cdef double largest = 0, total = 0, shifter
        if stop - start == 1:
            return values[start] * self.weights[start]
        for i in range(start, stop):
            largest = max(largest, fabs(values[i] * self.weights[i]))
        shifter = 6 * bits_double(double_bits(largest * (stop - start)) & 0x7FF0000000000000LL)
        for i in range(start, stop):
            total += (values[i] * self.weights[i] + shifter) - shifter
        return total

    cdef inline double efron(self, int64_t k, double others, double tied) noexcept nogil:
        # Sets time k's step, and returns its sum of the logs of the risk set as the ties leave it.
        cdef double weight = self.tied_weights[k], stays, at_risk, inverse, logs = 0
        cdef double n_terms = self.bounds[2 * k + 1] - self.bounds[2 * k], first = 1
        cdef Step step = Step(0, 0, 0, 0)
        cdef int64_t term
        if self.are_whole:  # A term that stands for several repeats is taken at their middle.
            n_terms = min(weight, n_terms * MOST_REPEATS)
            first -= (1 / n_terms - 1 / weight) / 2
        cdef double share = 1 / n_terms
        for term in range(<int64_t>n_terms):
            stays = first - term * share
            at_risk = max(others + stays * tied, LEAST_RISK)
            inverse = 1 / at_risk
            logs += log_of(at_risk)
            step.hazard += inverse
            step.curvature += inverse * inverse
            step.own_hazard += stays * inverse
            step.own_curvature += (stays * inverse) * (stays * inverse)
        weight *= share
        (<Step*>&self.steps[k, 0])[0] = Step(weight * step.hazard, weight * step.curvature,
                                             weight * step.own_hazard, weight * step.own_curvature)
        return weight * logs

    cdef void scatter(self, double[::1] gradient, double[::1] hessian) noexcept nogil:
        cdef double hazard = 0, curvature = 0
        cdef const Step* step
        cdef int64_t k
        for k in range(self.n_times):
            step = <Step*>&self.steps[k, 0]
            self.write(2 * k, hazard + step.own_hazard, curvature + step.own_curvature, 1,
                       &gradient[0], &hessian[0])
            hazard += step.hazard
            curvature += step.curvature
            self.write(2 * k + 1, hazard, curvature, 0, &gradient[0], &hessian[0])

    cdef inline void write(self, int64_t part, double hazard, double curvature, double event,
                           double* gradient, double* hessian) noexcept nogil:
        cdef double risk, moving
        cdef int64_t i
        for i in range(self.bounds[part], self.bounds[part + 1]):
            risk = self.risks[i]
            moving = risk if self.are_whole else risk * self.weights[i]
            gradient[self.rows[i]] = risk * hazard - event
            hessian[self.rows[i]] = max(risk * (hazard - moving * curvature), 0.0)


def log_logistic(const double[::1] log_times, const double[::1] events, const double[::1] raw,
                 double shape, double[:, ::1] terms):
    """Fills the five rows of `terms`, for a `shape` that is one over the scale.

    They are each row's loss, its two derivatives by the raw score, and its two by the shape.
    """
    cdef int64_t i, n = raw.shape[0]
    cdef double log_shape = log_of(shape), scale = 1 / shape, z, odds, likelier, residual, count
    cdef const double* times = &log_times[0]
    cdef const double* flags = &events[0]
    cdef const double* scores = &raw[0]
    cdef double* value = &terms[0, 0]
    cdef double* gradient = &terms[1, 0]
    cdef double* hessian = &terms[2, 0]
    cdef double* slope = &terms[3, 0]
    cdef double* bend = &terms[4, 0]
    with nogil:
        # Short loops with few arrays each are vectorised. `bend` holds the odds until the last.
        for i in range(n):
            slope[i] = clamp(times[i] + scores[i], 1e100)
            bend[i] = exp_of(max(-fabs(slope[i] * shape), -700.0))
        for i in range(n):
            z = slope[i] * shape
            value[i] = (1 + flags[i]) * (max(z, 0.0) + log_of_one_plus(bend[i]))
            value[i] -= flags[i] * (z + log_shape)
        for i in range(n):
            odds, count, likelier = bend[i], 1 + flags[i], 1 / (1 + bend[i])
            gradient[i] = count * (1.0 if slope[i] > 0 else odds) * likelier - flags[i]
            hessian[i] = count * odds * likelier * likelier
        for i in range(n):
            residual = slope[i]
            slope[i] = gradient[i] * residual - flags[i] * scale
            bend[i] = hessian[i] * residual * residual + flags[i] * scale * scale
        for i in range(n):
            gradient[i] *= shape
            hessian[i] *= shape * shape
