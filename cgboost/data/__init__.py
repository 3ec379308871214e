"""Any table in, columns of numbers out: one path for fit, validation and predict."""
