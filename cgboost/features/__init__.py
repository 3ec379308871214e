"""What the trees see: the user's columns, and the features that are derived from them.

features    a model's features, and how its table is made
derived     what each derived feature must declare

The other modules each hold one kind of derived feature, beside its compiled loop.
`training/families/` chooses and learns them.
"""
