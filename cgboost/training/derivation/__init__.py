"""Chooses and learns the features that `data/derived.py` computes.

specs       what is to be derived, as `settings_` records it
proposals   which specs are worth a trial on a table
auditions   short fits on a sample, which rank the columns and the formulas
material    the rows and the target that features learn from
learning    from a spec to a derived feature
statistics  means of the target by category
scores      linear and kernel models
echoes      guards those against a bad cell in columns that repeat each other
words       a linear model of a text's words
"""
