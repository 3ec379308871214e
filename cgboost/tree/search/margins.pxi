# The allowances for rounding in the search.
#
# Sums are exact integers, but gains and bounds are floats. A split may be skipped only if its gain,
# as `split_gain` would compute it, is certain to be below the best. So every test that skips splits
# is loosened by one of these margins. One that is too wide costs only time.
#
# Below, u is the largest relative error of one rounding: 2**-24 in single precision, and 2**-53 in
# double. M is the sum of the sizes of a node's gradients, which is 2P - G. No gradient sum, and no
# lead, is larger than M in size.

# This one is part of the model's definition: a gain must be above this share of the children's
# scores. A score takes about 6 roundings, and a gain is two scores less a third that is no larger,
# so its error is about 14u of the children's. This is 32u, so rounding alone makes no split.
cdef double GAIN_NOISE = 2.0 ** -48

# This share of M is added to the size of each lead. In single precision it is 32uM, and the errors
# in `measure_edges` and `bound_cells` come to at most 30uM:
#
#     8uM   The lead at an edge, GL - aG. Four roundings make a, and one each makes G, the product,
#           GL and the difference. None of these terms is larger than M.
#    16uM   The two running totals whose difference is the cell's rise. Each is made like a lead.
#     5uM   That difference, which is at most M, and the sums with the lead and with this margin,
#           which are at most 2M.
#     1uM   Narrowing. A narrow unit is at most 2**-29 of M or of H, which is u/32. Seven gradient
#           sums lose under one unit each, and a is low by under three units in three places.
#
# Screening computes the lead in double precision, and so has the whole margin for its own error. It
# adds up at most 2**31 steps, whose sizes total at most 2M, so that error is about 2**-21 M.
cdef double LEAD_MARGIN = 2.0 ** -19

# In single precision, the excess that a gain needs is lowered by this share, which is over 160u.
# Once the lead is known, nothing cancels, so relative errors add: four roundings each make a and b,
# four more make the excess, and one makes the excess that is needed. That is 13u.
cdef double EXCESS_MARGIN = 1e-5

# In double precision, a quantity that takes a few roundings is moved outwards by this share of the
# largest term in it. Those quantities are `gain_floor`, the sieve's lead and a trace's width. The
# share is 9,000u, which also covers the 14u by which a computed gain may exceed the true one.
cdef double TERM_MARGIN = 1e-12

# In double precision, a whole score is moved outwards by this share. The longest is a sum over
# 2**15 levels, whose error is at most 2**15 u, or 4e-12.
cdef double SCORE_MARGIN = 1e-9

cdef enum:
    # This many narrow units are taken off each child's hessian. The excess divides by a and b, so
    # neither may come out too high, and EXCESS_MARGIN cannot see to that: one narrow unit may be
    # most of a light child's hessian. Narrowing rounds each sum down by less than one unit. The
    # left child's hessian is one sum less another, and the right's is two sums less a third. Only
    # the sum that is subtracted can make either too high, so this leaves a unit to spare. If a
    # share falls to 0 or below, `least_product` stands in for ab.
    HESSIAN_MARGIN = 2
