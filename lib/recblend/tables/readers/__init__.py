"""Loading a path or a frame as a `Source`, with the user's column names."""
