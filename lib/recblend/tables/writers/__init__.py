"""Outputs: each path is validated first, then the files are staged, verified and published."""
