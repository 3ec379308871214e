"""What "auto" tries, and what it chooses.

trials       runs a candidate on the folds
candidates   which forests are worth a trial, and in what order
search       tries as many of them as the budget and the clock allow
weighing     weighs the trials against each other
teams        the forests of the final fit, with their rates and counts
defaults     the values that "auto" starts from
"""
