"""The public functions, one module for each feature. `recblend` imports each on first use."""
