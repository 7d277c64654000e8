"""`recblend retrieve` for spark-submit. Without arguments it runs conf/retrieve.yaml."""

from recblend.cli import submit

if __name__ == "__main__":
    submit(__file__)
