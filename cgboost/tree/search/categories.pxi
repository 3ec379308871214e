# Finds a split on a categorical column. It sorts the node's levels by a smoothed ratio of gradient
# to hessian, and tries each cut of that order. The cuts compete with other columns on a discounted
# gain. Both steps guard against overfitting, so this need not be the subset with the most gain.
#
# Each level has a cell of its own. Here level 0 is NaN, and level i + 1 is block i.

cdef inline Cell level_sums(const Search* search, int64_t level) noexcept nogil:
    return minus(&search.sums[level], &search.sums[level - 1]) if level else search.sums[0]


cdef inline double level_key(const Search* search, const Cell* level) noexcept nogil:
    # How far the level's ratio is from the node's. The smoothing pulls a rare level towards the
    # middle of the order.
    cdef double node_ratio = <double>search.node.total.g / search.node.total.h
    return (level.g - node_ratio * level.h) / (level.h + search.rules.category_smoothing)


cdef inline double discounted(const Search* search, double gain, int64_t n_levels) noexcept nogil:
    # Sorting k levels finds gain in pure noise in proportion to k, so that much is taken off.
    # What is left never falls below the gain per degree of freedom, so real gain still splits.
    return max(gain - search.rules.category_penalty * (n_levels - 2), gain / (n_levels - 1))


cdef int search_categories(Scratch* scratch, const Search* search) except -1 nogil:
    cdef Entry* levels = <Entry*>reserve(&scratch.entries, 3 * (search.n_cells + 1) * sizeof(Entry))
    cdef Cell level, left = Cell(0, 0, 0, 0)
    cdef double gain, score_apart = 0
    cdef int64_t i, n = 0
    cdef bint missing_left = False
    for i in range(search.n_cells + 1):  # This keeps the levels that have rows in the node.
        levels[n].row = i
        n += search.sums[i].count > (search.sums[i - 1].count if i else 0)
    for i in range(n):
        level = level_sums(search, levels[i].row)
        levels[i].value = level_key(search, &level)
        score_apart += <double>level.g * level.g / level.h
    # No split scores more than a leaf for every level would, which often saves the sort.
    gain = score_apart * (1 + SCORE_MARGIN) - search.node.score
    if n < 2 or discounted(search, gain, n) < search.best.gain:
        return 0
    levels = sort_entries(levels, n)
    for i in range(n - 1):
        level = level_sums(search, levels[i].row)
        left = plus(&left, &level)
        missing_left |= levels[i].row == 0
        gain = split_gain(search.rules, search.node, &left, 0)
        if gain > 0 and beats(search.best, discounted(search, gain, n), search.column, i, False):
            search.best[0] = Split(discounted(search, gain, n), levels[i].value, left, i,
                                   search.column, levels[i].row, missing_left,
                                   search.sums[0].count > 0)
    return 0


cdef uint8_t* list_sides(const Search* search) except NULL nogil:
    # Returns each level's Side under the best split, which is ABSENT if the node has no such rows.
    # The sort was stable, so the key and the number of the last level on the left define the cut.
    cdef uint8_t* sides = <uint8_t*>checked(calloc(search.n_cells + 1, 1))
    cdef const Split* split = search.best
    cdef Cell level
    cdef double key
    cdef int64_t i
    for i in range(search.n_cells + 1):
        level = level_sums(search, i)
        if level.count:
            key = level_key(search, &level)
            sides[i] = (LEFT if key < split.threshold or key == split.threshold and i <= split.edge
                        else RIGHT)
    return sides
