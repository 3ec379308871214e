# The exact gain of a split, and the order among splits. Every candidate that can win is scored by
# this one expression from its integer sums, so the winner does not depend on how it was found.

cdef inline double shrunk(const Rules* rules, double g) noexcept nogil:
    # Moves a gradient sum towards zero by the L1 penalty.
    if rules.l1 == 0:
        return g
    return g - rules.l1 if g > rules.l1 else g + rules.l1 if g < -rules.l1 else 0.0


cdef inline double leaf_value(const Rules* rules, const Node* node, double g,
                              double h) noexcept nogil:
    return min(max(-shrunk(rules, g) / (h + rules.l2), node.lower), node.upper)


cdef inline double leaf_score(const Rules* rules, const Node* node, double g,
                              double h) noexcept nogil:
    # Twice the fall in the loss's second-order expansion when these rows take their leaf value.
    cdef double value, pull = shrunk(rules, g)
    if rules.has_limits:
        value = leaf_value(rules, node, g, h)
        if value == node.lower or value == node.upper:
            return -(2 * g * value + (h + rules.l2) * value * value + 2 * rules.l1 * fabs(value))
    return pull * pull / (h + rules.l2)


cdef inline double split_gain(const Rules* rules, const Node* node, const Cell* left,
                              int direction) noexcept nogil:
    # Returns -1 if the split is not allowed or gains nothing. `direction` is the sign that a
    # monotone constraint asks of the right value less the left, or 0.
    cdef double g_left = left.g, g_right = node.total.g - left.g
    cdef double h_left = left.h, h_right = node.total.h - left.h
    cdef double left_score, right_score, gain
    if min(left.count, node.total.count - left.count) < rules.min_count:
        return -1
    if min(h_left, h_right) < rules.min_hessian:
        return -1
    if direction and direction * (leaf_value(rules, node, g_right, h_right)
                                  - leaf_value(rules, node, g_left, h_left)) < 0:
        return -1
    left_score = leaf_score(rules, node, g_left, h_left)
    right_score = leaf_score(rules, node, g_right, h_right)
    gain = (left_score + right_score) - node.score
    return gain if gain > GAIN_NOISE * (fabs(left_score) + fabs(right_score)) else -1


cdef inline bint beats(const Split* best, double gain, int column, int64_t rank,
                       bint missing_left) noexcept nogil:
    # Ties go to the lower column, then the lower threshold, then NaN on the right. That order is
    # total, so candidates may be tried in any order and by any thread.
    if gain != best.gain:
        return gain > best.gain
    if column != best.column:
        return column < best.column
    if rank != best.rank:
        return rank < best.rank
    return best.missing_left and not missing_left


cdef struct Search:  # The search of one column in one node.
    const Rules* rules
    const Node* node
    const Cell* sums  # The column's. Entry 0 is the rows with NaN, and every entry includes them.
    Split* best  # The best so far, in any column. The search replaces it when it finds better.
    int64_t n_cells
    int column, shift, direction
    double bound_scale


cdef inline Search search_of(Growth growth, const Node* node, int column,
                             Split* best) noexcept nogil:
    return Search(&growth.gradients.rules, node, growth.layout.sums_of(node, column), best,
                  growth.layout.n_cells(node.coarseness, column), column,
                  growth.layout.shifts[node.coarseness, column], growth.options.monotone[column],
                  growth.options.bound_scale)


cdef inline int64_t rows_in(const Search* search, int64_t cell) noexcept nogil:
    return search.sums[cell + 1].count - search.sums[cell].count


cdef inline void consider_edge(const Search* search, int cell) noexcept nogil:
    consider(search, &search.sums[cell + 1], cell)


cdef inline bint consider(const Search* search, const Cell* through, int edge) noexcept nogil:
    # Tries one threshold with NaN on each side, and returns whether either is the new best.
    # `through` is the sums of the rows with NaN and of those up to the threshold.
    cdef Cell present = minus(through, &search.sums[0])
    cdef bint improved = consider_side(search, &present, present.count, edge, False)
    if search.sums[0].count:
        improved |= consider_side(search, through, present.count, edge, True)
    return improved


cdef inline bint consider_side(const Search* search, const Cell* left, int64_t rank, int edge,
                               bint missing_left) noexcept nogil:
    # NaN has no place in the order, so separating it from all the numbers is never constrained.
    cdef bint divides_numbers = rank + search.sums[0].count < search.node.total.count
    cdef double gain = split_gain(search.rules, search.node, left,
                                  search.direction * divides_numbers)
    if not beats(search.best, gain, search.column, rank, missing_left):
        return False
    search.best[0] = Split(gain, NAN, left[0], rank, search.column, edge, missing_left,
                           search.sums[0].count > 0)
    return True


cdef inline double midpoint(double below, double above) noexcept nogil:
    # The threshold between two neighbouring values. Halving first cannot overflow. Adjacent floats
    # and infinities have nothing strictly between them, and adding zero turns -0.0 into 0.0.
    cdef double middle = below / 2 + above / 2
    return (middle if below <= middle < above else below) + 0.0
