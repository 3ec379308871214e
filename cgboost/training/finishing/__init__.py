"""The last step of a fit, which learns from the model's errors on held-out rows.

shifts       the constants that mend its bias
intervals    its prediction intervals, whose widths `spread` learns
figures      its figures on those rows, with their standard errors
rating       its rating tables, if it is additive
background   what it needs to explain itself, and to notice drift
curves       its survival curves
"""
