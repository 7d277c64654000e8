"""The `recblend` command as a script, for spark-submit and for the worker's Python."""

from recblend.cli import main

if __name__ == "__main__":
    main()
