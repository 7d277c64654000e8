# What `spark-submit jobs/evaluate.py` runs when it has no arguments.
# Each table is compared with the first.
inputs:
  - conf/sample/als.csv
  - conf/sample/ease.csv
  - conf/sample/lightgcn.csv
truth: conf/sample/truth.csv
k: [5, 10]
metrics: [recall, ndcg]
report: out/evaluate.html
