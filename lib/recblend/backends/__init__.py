"""What computes plans: the interface, and DuckDB and Spark behind it."""
