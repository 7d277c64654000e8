# What `spark-submit jobs/negatives.py` runs when it has no arguments.
inputs: conf/sample/log.csv
n: 4
per: positive      # or user
strategy: uniform  # or popularity, or hard with `hard: PATH`
layout: pointwise  # or triplet for BPR, or list
# Pairs or items that must never be drawn:
# exclude: [conf/sample/truth.csv]
seed: 0
epoch: 0
output: out/negatives
overwrite: true
