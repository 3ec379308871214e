"""What "auto" tries, and what it chooses.

portfolio   the members that are worth a trial, in order
candidates  makes those members for a table
search      tries as many of them as the budget allows
findings    runs a search for each target and use, and gathers what they chose
trials      runs one on the folds
choice      which trials make the blend
weighing    weighs the trials against each other
final       the members of the final fit, with their rates and counts
defaults    the values that "auto" starts from
"""
