"""`recblend ensemble` for spark-submit. Without arguments it runs conf/ensemble.yaml."""

from recblend.cli import submit

if __name__ == "__main__":
    submit(__file__)
