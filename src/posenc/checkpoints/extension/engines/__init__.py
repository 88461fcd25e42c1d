"""Predicting how inference engines run an extended config."""
