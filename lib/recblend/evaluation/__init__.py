"""Metrics against a truth, and agreement between models."""
