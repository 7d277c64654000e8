"""`recblend negatives` for spark-submit. Without arguments it runs conf/negatives.yaml."""

from recblend.cli import submit

if __name__ == "__main__":
    submit(__file__)
