"""A fitted forest in other libraries' formats."""
