# The three DAGs in airflow_dags/, which docs/airflow.md describes. If that directory is deployed alone,
# copy this file into it. RECBLEND_AIRFLOW_CONFIG names another file than this one.
# Relative paths start at the checkout, or without one at this file. {day} is the run's date, as in
# 2027-01-31. `options` are flags of the command, as its --help lists them.

start-date: 2027-01-01
engine: duckdb        # runs on the Airflow worker; `spark` submits each job
plan: auto            # the --plan of the jobs that take it: auto, sql or vectorized
retries: 2
timeout-minutes: 120  # for one job
wait-hours: 6         # for one model's table
max-age-days: 0       # of a Delta table whose path has no {day}; 0 means written on the run's day

# For `engine: spark`: arguments of Airflow's SparkSubmitOperator.
spark:
  conn_id: spark_default
  packages: "{delta}"  # Delta's JARs for the installed PySpark; leave it out if the cluster has them
  driver_memory: 2g

# Best model first. In production, name the day's partition: s3a://bucket/recs/als/dt={day}
models:
  als: conf/sample/als.csv
  ease: conf/sample/ease.csv
  lightgcn: conf/sample/lightgcn.csv

blend:
  schedule: "0 6 * * *"
  output: out/airflow/top  # a Delta table, partitioned by dt
  asset: recblend_top
  # Unless set here, min-coverage and min-full are 0.95, and min-overlap with the day before is 0.1.
  options:
    k: 10
  untuned:  # more options, for days before the first tuned blend
    method: borda

tune:
  schedule: "0 3 * * 1"
  days-ago: 7  # whose lists are scored
  windows: 3   # also those of 14 and 21 days ago, once they exist; needs {day} and {days} in the paths
  # {days} is the range from the day after those lists to the day before the run.
  # In production: s3a://bucket/log/dt={days}
  truth: conf/sample/truth.csv
  blends: out/airflow/blends  # one DAY.yaml for each run
  options:
    metric: recall@10

negatives:
  asset: interaction_log  # the DAG runs when this Asset is updated
  log: conf/sample/log.csv
  output: out/airflow/negatives  # partitioned by epoch; Parquet, or Delta on an object store
  epochs: 2
  options:
    n: 4
