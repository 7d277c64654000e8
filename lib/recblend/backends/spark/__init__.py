"""Spark, which runs plans as its own native windows and aggregates."""
