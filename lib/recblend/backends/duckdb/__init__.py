"""The embedded engine. It needs no Java, and downloads nothing."""
