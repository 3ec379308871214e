# The walk over the training weight, by quadrature.
#
# Take a leaf and a feature on its path. Let z be the share of weight that the splits on that
# feature let through, and o be 1 if the row passes them all, else 0. With f(t) = z(1 - t) + o t and
# the slope s = (o - z) / f, the leaf gives feature i
#
#     value * integral over [0, 1] of  s_i(t) * product of every f(t),
#
# and gives a pair of features half of the like integral with both their slopes. The integrand is a
# polynomial of degree below the number of features on the path, so Gauss-Legendre points integrate
# it exactly. One walk, for four points and a block of rows, carries the product down and the
# leaves' sums up. An edge credits its feature with the change that it makes to the slope. Every
# factor lies in [0, 1], so depth brings no cancellation.

# What an edge finds a row to do with its feature. Shifted right by one, this is o.
cdef enum:
    FAILED_ABOVE, FAILS, PASSES


# A node on the current path, and the edge that leads to it.
cdef struct Frame:
    const TreeNode* node
    int n_entered  # How many of its children the walk has entered.
    int32_t feature  # The feature that the edge splits on.
    Frame* earlier  # The nearest edge above on the same feature, or the root's frame.
    bint is_latest  # Whether no edge below is on the same feature.
    double z  # Like o, it covers all the splits on that feature so far.
    Quad inverse_f  # For o = 1.
    Quad slopes[2]  # For each o.
    int32_t states[WALKED_ROWS]
    int32_t rights[WALKED_ROWS]
    Quad products[WALKED_ROWS]
    Quad sums[WALKED_ROWS]


cdef struct Walk:
    const Member* member
    Desk* desk
    Frame* frames
    Quad t, rest, weights  # `rest` is 1 - t.


cdef int walk_over_weights(Explaining job, Desk* desk) except -1 nogil:
    cdef Walk walk
    cdef const double* points
    cdef int64_t index, group, number
    walk.desk, walk.frames = desk, <Frame*>malloc((job.trees.depth + 1) * sizeof(Frame))
    if walk.frames == NULL:
        out_of_memory()
    for index in range(job.start, job.stop):
        walk.member, number = job.members + index, job.members[index].number
        if not walk.member.is_walked[0] or walk.member.tree.nodes.left < 0:
            continue
        turn_to_output(&desk.credits, walk.member.output)
        for group in range(job.rules[number, 1]):
            points = &job.points[job.rules[number, 0] + group, 0, 0]
            walk.t = quad(points[0], points[1], points[2], points[3])
            walk.weights = quad(points[4], points[5], points[6], points[7])
            walk.rest = minus(four(1), walk.t)
            if desk.block.n_rows == 1:  # A lone row is common, and is quicker without the loops.
                walk_tree(&walk, 1)
            else:
                walk_tree(&walk, desk.block.n_rows)
    free(walk.frames)
    return 0


cdef inline void walk_tree(const Walk* walk, int64_t n_rows) noexcept nogil:
    cdef Frame* frame = walk.frames
    cdef int64_t row
    frame.node, frame.feature, frame.z, frame.n_entered = walk.member.tree.nodes, -1, 1, 0
    frame.inverse_f, frame.slopes[1] = four(1), four(0)
    frame.slopes[0] = minus(four(0), inverse(walk.rest))
    for row in range(n_rows):
        frame.states[row], frame.products[row] = PASSES, four(1)
    arrive(walk, frame, n_rows)
    while True:
        if frame.node.left >= 0 and frame.n_entered < 2:
            frame.n_entered += 1
            if walk.member.is_walked[frame.node.left + frame.n_entered - 1]:
                descend(walk, frame, frame + 1, n_rows)
                frame += 1
                arrive(walk, frame, n_rows)
        elif frame == walk.frames:
            return
        else:
            ascend(walk, frame, frame - 1, n_rows)
            frame -= 1


cdef inline void arrive(const Walk* walk, Frame* frame, int64_t n_rows) noexcept nogil:
    cdef const TreeNode* node = frame.node
    cdef const uint32_t* sets = walk.member.tree.sets
    cdef Quad value = four(node.value if node.left < 0 else 0)
    cdef int64_t row
    for row in range(n_rows):
        frame.sums[row] = times(frame.products[row], value)
    if node.left < 0:
        return
    if n_rows == 1:
        frame.rights[0] = not goes_left(node, sets, column_of(&walk.desk.block, node.feature)[0])
    else:
        decide(&walk.desk.block, node, sets, frame.rights)


cdef inline void descend(const Walk* walk, Frame* parent, Frame* child,
                         int64_t n_rows) noexcept nogil:
    cdef int32_t side = parent.n_entered - 1
    cdef const TreeNode* children = walk.member.tree.nodes + parent.node.left
    cdef Frame* earlier = parent
    cdef double fraction = share(children, side)
    cdef Quad[3] ratios
    cdef Quad f
    cdef int64_t row
    while earlier != walk.frames and earlier.feature != parent.node.feature:
        earlier -= 1
    child.node, child.feature, child.earlier = children + side, parent.node.feature, earlier
    child.n_entered, child.z = 0, earlier.z * fraction
    earlier.is_latest, child.is_latest = False, True
    f = times(four(child.z), walk.rest)
    ratios[<int>FAILED_ABOVE] = four(fraction)
    ratios[<int>FAILS] = times(f, earlier.inverse_f)
    f = plus(f, walk.t)
    ratios[<int>PASSES] = times(f, earlier.inverse_f)
    child.inverse_f = inverse(f)
    child.slopes[0] = parent.slopes[0]
    child.slopes[1] = times(four(1 - child.z), child.inverse_f)
    for row in range(n_rows):
        child.states[row] = (earlier.states[row] >> 1) * (2 - (parent.rights[row] ^ side))
    for row in range(n_rows):
        child.products[row] = times(parent.products[row], ratios[child.states[row]])


cdef inline void ascend(const Walk* walk, Frame* child, Frame* parent,
                        int64_t n_rows) noexcept nogil:
    cdef Credits* credits = &walk.desk.credits
    cdef double* amounts = credits_of(credits, child.feature, child.feature)
    cdef const Frame* above = parent
    cdef Quad[3] changes
    cdef Quad sums
    cdef int64_t row
    changes[<int>FAILED_ABOVE] = four(0)
    changes[<int>FAILS] = times(walk.weights, minus(child.slopes[0], child.earlier.slopes[1]))
    changes[<int>PASSES] = times(walk.weights, minus(child.slopes[1], child.earlier.slopes[1]))
    for row in range(n_rows):
        sums = child.sums[row]
        parent.sums[row] = plus(parent.sums[row], sums)
        child.sums[row] = times(sums, changes[child.states[row]])
    for row in range(n_rows):
        amounts[row] += total(child.sums[row])
    while credits.has_pairs and above != walk.frames:
        if above.is_latest:
            amounts = credits_of(credits, child.feature, above.feature)
            for row in range(n_rows):
                amounts[row] += total(
                    times(child.sums[row], above.slopes[above.states[row] >> 1])) / 2
        above -= 1
    child.earlier.is_latest = True
