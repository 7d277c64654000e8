"""Options, declared once for the library, the flags, recipes and help; and limits."""
