"""Stored tensors and tables, in each file format."""
