"""What a fitted model has learned, in terms of the user's columns."""
