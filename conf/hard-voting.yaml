# Hard voting: an item gets one vote from each model that lists it. Items that most models agree
# on come first, and equal votes follow the first input, so give the best model first.
inputs:
  - conf/sample/als.csv
  - conf/sample/ease.csv
  - conf/sample/lightgcn.csv
method: vote
k: 10
# Only the top 15 ranks vote. With a deep cut nearly every item has every vote.
depth: 15
truth: conf/sample/truth.csv
output: out/hard-voting
overwrite: true
