"""The last step of a fit, which learns from the model's errors on held-out rows.

shifts       the constants that mend its bias
intervals    its prediction intervals, whose widths `spread` learns
background   what it needs to explain itself
curves       its survival curves
"""
