"""NumPy over the lists of whole users. Spark's workers run this package, so it imports little."""
