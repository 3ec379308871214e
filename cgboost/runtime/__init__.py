"""Threads, vector primitives and the choice of instruction set."""
