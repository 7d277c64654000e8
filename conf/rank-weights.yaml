# Rank weights: at depth 20, rank 1 earns 1 point, rank 2 earns 0.95 and rank 20 earns 0.05.
# Scores are used only for their order, so tables of any scale, or with ranks alone, mix well.
inputs:
  - conf/sample/als.csv
  - conf/sample/ease.csv
  - conf/sample/lightgcn.csv
method: borda
k: 10
depth: 20
# A model's points are multiplied by its weight. `recblend tune` finds good ones.
weights:
  als: 2
  ease: 1.5
  lightgcn: 1
truth: conf/sample/truth.csv
output: out/rank-weights
overwrite: true
