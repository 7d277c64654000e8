#!/usr/bin/env bash
# A local Airflow on SQLite, for `make airflow`. Unlike `airflow standalone`, it starts no log
# servers, which would listen on every interface.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
export AIRFLOW_HOME=${AIRFLOW_HOME:-$root/out/airflow/home}
export AIRFLOW__CORE__DAGS_FOLDER=$root/airflow_dags
export AIRFLOW__CORE__LOAD_EXAMPLES=false
export AIRFLOW__CORE__PARALLELISM=2
export AIRFLOW__API__HOST=127.0.0.1
export AIRFLOW__API__PORT=${AIRFLOW__API__PORT:-8080}
export AIRFLOW__API__BASE_URL=http://127.0.0.1:$AIRFLOW__API__PORT
export AIRFLOW_CONN_SPARK_DEFAULT='{"conn_type":"spark","host":"local[2]"}'

airflow db migrate >/dev/null
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
airflow api-server >"$AIRFLOW_HOME/api-server.log" 2>&1 &
airflow dag-processor >"$AIRFLOW_HOME/dag-processor.log" 2>&1 &
airflow scheduler --skip-serve-logs >"$AIRFLOW_HOME/scheduler.log" 2>&1 &
echo "Airflow is starting at $AIRFLOW__API__BASE_URL. Ctrl-C stops it."
echo "The password of the user admin: $AIRFLOW_HOME/simple_auth_manager_passwords.json.generated"
wait
