"""The layouts in which trees predict, and their kernels."""
