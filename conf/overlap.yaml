# What `spark-submit jobs/overlap.py` runs when it has no arguments.
inputs:
  - conf/sample/als.csv
  - conf/sample/ease.csv
  - conf/sample/lightgcn.csv
depth: 10
truth: conf/sample/truth.csv
report: out/overlap.html
