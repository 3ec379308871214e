# The one expression for a split's gain, and the order among candidates.

cdef double ROUNDING = 2.0 ** -48  # a gain within this share of the children's scores is noise


cdef inline double shrunk(const Rules* rules, double g) noexcept nogil:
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
    # -1 if the split is not allowed or gains nothing.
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
    return gain if gain > ROUNDING * (fabs(left_score) + fabs(right_score)) else -1


cdef inline bint beats(const Split* best, double gain, int column, int64_t rank,
                       bint missing_left) noexcept nogil:
    # Ties go to the lower column, then the lower threshold, then NaN on the right.
    if gain != best.gain:
        return gain > best.gain
    if column != best.column:
        return column < best.column
    if rank != best.rank:
        return rank < best.rank
    return best.missing_left and not missing_left


cdef struct Search:  # one column of one node
    const Rules* rules
    const Node* node
    const Cell* sums
    Split* best
    int64_t n_cells
    int column, shift, direction
    double bound_scale


cdef inline bint consider(const Search* search, const Cell* through, int edge) noexcept nogil:
    # Tries a threshold both ways for NaN. `through` is the missing rows and those below it.
    cdef Cell present = minus(through, &search.sums[0])
    cdef bint improved = consider_side(search, &present, present.count, edge, False)
    if search.sums[0].count:
        improved |= consider_side(search, through, present.count, edge, True)
    return improved


cdef inline bint consider_side(const Search* search, const Cell* left, int64_t rank, int edge,
                               bint missing_left) noexcept nogil:
    # NaN has no place in the order, so parting it from all the numbers is never constrained.
    cdef bint parts_numbers = rank + search.sums[0].count < search.node.total.count
    cdef double gain = split_gain(search.rules, search.node, left, search.direction * parts_numbers)
    if not beats(search.best, gain, search.column, rank, missing_left):
        return False
    search.best[0] = Split(gain, NAN, left[0], rank, search.column, edge, missing_left,
                           search.sums[0].count > 0)
    return True
