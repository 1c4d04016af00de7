"""Rows, what is known about their columns, and the executors that pass over them."""
