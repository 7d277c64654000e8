"""The DAGs' settings, operators and table checks."""
