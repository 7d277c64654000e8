# What `spark-submit jobs/ensemble.py` runs when it has no arguments.
# Keys are the flags of `recblend ensemble --help`. Give the best model first.
inputs:
  - conf/sample/als.csv
  - conf/sample/ease.csv
  - conf/sample/lightgcn.csv
method: borda
k: 10
seen: conf/sample/log.csv
truth: conf/sample/truth.csv
output: out/blend.csv
overwrite: true
