"""The kinds of table that users pass, each opened as a `Source`."""
