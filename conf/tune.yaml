# What `spark-submit jobs/tune.py` runs when it has no arguments.
inputs:
  - conf/sample/als.csv
  - conf/sample/ease.csv
  - conf/sample/lightgcn.csv
# Pairs that the models were not trained on, and those that they were.
truth: conf/sample/truth.csv
seen: conf/sample/log.csv
metric: recall@10
output: out/blend.yaml
report: out/tune.html
overwrite: true
