"""Two days of the three DAGs, with every table on a local S3 server."""

import io
import json

import pandas as pd
import pyarrow as pa
import servers
from airflow_home import AirflowHome, read_example_settings
from deltalake import DeltaTable
from helpers import QUICK_JVM, SAMPLE, SAMPLE_MODELS

DAYS = "2027-01-08", "2027-01-09"


def _upload_table(client, prefix, table):
    data = io.BytesIO()
    pd.read_csv(table).to_parquet(data)
    client.put_object(Bucket="recs", Key=f"{prefix}/part-0.parquet", Body=data.getvalue())
    client.put_object(Bucket="recs", Key=f"{prefix}/_SUCCESS", Body=b"")


def _build_settings(engine, environment):
    settings, bucket = read_example_settings(), "s3a://recs" if engine == "spark" else "s3://recs"
    settings |= {"engine": engine, "retries": 0}
    settings["spark"]["packages"] = "{delta},org.apache.hadoop:hadoop-aws:3.4.2"
    settings["spark"]["conf"] = servers.get_s3a_settings(environment)
    settings["spark"]["conf"]["spark.driver.extraJavaOptions"] = QUICK_JVM[1]
    settings["models"] = {name: f"{bucket}/{name}/dt={{day}}" for name in ("als", "ease")}
    settings["blend"]["output"] = f"{bucket}/top"
    settings["tune"] |= {"truth": f"{bucket}/log/dt={{days}}", "blends": f"{bucket}/blends"}
    settings["tune"]["options"]["method"] = "rrf"
    settings["negatives"] |= {"log": f"{bucket}/log", "output": f"{bucket}/negatives"}
    return settings


def run_two_days(engine, directory):
    with servers.start_s3_server() as (client, environment):
        for model in SAMPLE_MODELS[:2]:
            for day in ("2027-01-01", "2027-01-02", *DAYS):
                _upload_table(client, f"{model.stem}/dt={day}", model)
        _upload_table(client, "log/dt=2027-01-04", SAMPLE / "truth.csv")
        runs = [(dag, day, None) for day in DAYS for dag in ("tune", "blend", "negatives")]
        connection = {"AIRFLOW_CONN_SPARK_DEFAULT": '{"conn_type":"spark","host":"local[2]"}'}
        states, log = AirflowHome.create(directory).run(
            _build_settings(engine, environment), *runs, **environment, **connection
        )
        assert [state for state, _ in states] == ["success"] * 6, (states, log[-9000:])
        top, negatives = (
            DeltaTable(
                f"s3://recs/{name}", storage_options=environment | {"AWS_ALLOW_HTTP": "true"}
            )
            for name in ("top", "negatives")
        )
        assert _count_rows(top, "dt") == dict.fromkeys(DAYS, 3000)
        assert _count_rows(negatives, "epoch") == dict.fromkeys("01", 5 * 1783)
        second, first = (json.loads(commit["userMetadata"]) for commit in top.history())
        assert (first["options"]["method"], second["options"]["method"]) == ("borda", "rrf")
        assert second["counts"]["previous"]["shared_users"] == 300
        assert second["engine"] == engine


def _count_rows(table, partition):
    rows = pa.RecordBatchReader.from_stream(table.scan()).read_pandas()
    return rows[partition].astype(str).value_counts().to_dict()
