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

# In single precision, this share of M is added to the size of each lead. It is 32u. The product aG
# is off by at most 6uM: 4 roundings make a, and one each makes G and the product. So a lead is off
# by 8uM, and each of the two running totals whose difference is a cell's rise by 9uM. Combining the
# three adds 4uM. Narrow units drop at most 2**-29 M from a sum, which is under uM for all of them.
# The margin also covers the sums in double precision of up to 2**31 rows that screening makes,
# which are off by at most 2**-22 M.
cdef double LEAD_MARGIN = 2.0 ** -19

# In single precision, the excess that a gain needs is lowered by this share, which is over 160u.
# Once the lead is known, an excess takes only products and quotients, with under 16 roundings.
cdef double EXCESS_MARGIN = 1e-5

# In double precision, a quantity that takes a few roundings is moved outwards by this share of the
# largest term in it. That is 9,000u, which also covers the error of the gain that it stands for.
cdef double TERM_MARGIN = 1e-12

# In double precision, a whole score is moved outwards by this share. The longest is a sum over
# 2**15 levels, whose error is at most 2**15 u, or 4e-12.
cdef double SCORE_MARGIN = 1e-9

cdef enum:
    # This many narrow units are taken off each child's hessian, so that its share of S is never too
    # high. Narrowing drops less than one unit from each sum, and a child's hessian is at most two
    # sums less a third, so its error is less than two units.
    HESSIAN_MARGIN = 2
