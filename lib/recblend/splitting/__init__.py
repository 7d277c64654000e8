"""Splitting a log into train, valid and test."""
