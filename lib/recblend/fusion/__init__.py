"""Blending: the SQL plan, the vectorized plan, the rules and the quality gate."""
