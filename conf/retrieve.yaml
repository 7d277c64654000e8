# What `spark-submit jobs/retrieve.py` runs when it has no arguments.
inputs:
  - conf/sample/log.csv
source: covisit
k: 20
# Leave out the items that each user already has.
seen: conf/sample/log.csv
output: out/retrieve
overwrite: true
