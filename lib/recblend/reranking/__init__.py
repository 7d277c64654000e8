"""Candidate features, and scoring them with tuned trees."""
