"""Which rows a fit holds out.

copies       finds rows that were copied, and turns them into weights
twins        finds rows that are nearly copies
neighbours   the search for those
dependence   finds rows that are in time order, or come in runs
panels       finds the columns that name a series
folds        ways to hold rows out
splitting    which of those ways a fit takes
"""
