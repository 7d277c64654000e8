# What `spark-submit jobs/split.py` runs when it has no arguments.
inputs: conf/sample/log.csv
by: random  # or time, or last
valid: 0.15
test: 0.15
output: out/split
overwrite: true
