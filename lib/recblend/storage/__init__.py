"""Paths, text dialects, and the staging that keeps an old output safe."""
