"""Candidate lists and statistics that are computed from a history alone."""
