"""Extending a model's context: planning the changes, and writing them to files."""
