"""SQL that the features share: ranked lists, the truth, the history and item filters."""
