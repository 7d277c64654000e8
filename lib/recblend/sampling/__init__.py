"""Negative sampling: SQL groups each user's items, and NumPy draws and lays out the rows."""
