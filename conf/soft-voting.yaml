# Soft voting: each model's scores are standardised within each user's list, then added, so a
# model counts for more where it is more sure. Every input needs a score column.
inputs:
  - conf/sample/als.csv
  - conf/sample/ease.csv
  - conf/sample/lightgcn.csv
# `zscore` measures from the list's mean: the lower half of a list then counts against its items.
# `zscore-floor` measures from the list's lowest score, which suits short lists better.
method: zscore-floor
k: 10
truth: conf/sample/truth.csv
output: out/soft-voting
overwrite: true
