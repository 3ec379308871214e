"""Chooses and learns derived features. Each module in `NAMES` holds one family.

base     what a family must declare
survey   what a family may know of a table, with the user's constraints applied
rows     the rows and the target that features learn from
scores   the ridge regression behind the linear and the kernel family, which `echoes` guards
metric   the space in which a kernel measures distances
descent  a linear model under the fit's own loss
evidence which columns could be noise
"""

NAMES = ("calendar", "arithmetic", "statistics", "linear", "kernel", "words", "series")
CHOICES = (NAMES[0], "trend", *NAMES[1:])  # for `derived_features`
