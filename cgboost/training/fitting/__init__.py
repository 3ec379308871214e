"""Fits given members on given folds. Nothing here chooses anything.

member     one model of a blend, and how `settings_` writes and reads a blend
fold       rows to learn from and to validate on, with the features and tables made for them
stage      one run of rounds: a trial, or the final fit
out_of_fold  a model's scores for held-out rows, and the metrics of them
learners   trees, or any other predictor
lines      the straight line that a member may start with
resume     a warm start, whose scores `memory` keeps
sizes      whether a count or an amount has groups of very unequal sizes
"""
