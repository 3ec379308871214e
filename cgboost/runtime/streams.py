"""The separate streams of random numbers that a fit derives from its one key."""

from enum import IntEnum


class Stream(IntEnum):
    """A changed value changes every model."""

    BAG = 0  # the rows of a round
    PREDICTOR = 1  # the columns of a tree's nodes
    BLOCKS = 2  # the blocks that a derived feature is cross-fitted on
    ORDER = 3  # the rows that a score learns from
    SAMPLE = 4  # the rows that a large table is searched on
    JITTER = 5  # the noise that makes a count's errors continuous
    REFERENCE = 6  # the rows that a background is made from
    ORIGINS = 7  # how far ahead each row of a series is forecast
    TRIALS = 8  # the settings that a search with much effort draws
    HALVES = 9  # the rows that a figure's standard error is found from
