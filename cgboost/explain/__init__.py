"""What a fitted model has learned, in terms of the user's columns."""

TOLERANCE = 0.04  # of an estimated row's standard errors, as a share of the sizes of its values
