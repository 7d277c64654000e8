"""The vectorized plan by spark-submit, on a local S3 server."""

import io
import json
import os

import pandas as pd
import pytest
import servers
from helpers import QUICK_JVM, ROOT, SAMPLE_MODELS, collect_rows, run_process

import recblend

pytestmark = [pytest.mark.slow, pytest.mark.spark]


def test_executors_read_s3_with_arrow_and_hadoops_settings(tmp_path):
    with servers.start_s3_server() as (client, environment):
        for sample in SAMPLE_MODELS:
            data = io.BytesIO(pd.read_csv(sample).to_parquet())
            client.upload_fileobj(data, "recs", f"{sample.stem}/part-0.parquet")
        flags = [*QUICK_JVM, "--packages", "org.apache.hadoop:hadoop-aws:3.4.2"]
        flags += [f"--conf={k}={v}" for k, v in servers.get_s3a_settings(environment).items()]
        inputs = [f"s3a://recs/{sample.stem}" for sample in SAMPLE_MODELS]
        options = "--plan", "vectorized", "--output", tmp_path / "top", "--verbose"
        process = run_process(
            "spark-submit",
            *flags,
            ROOT / "jobs" / "ensemble.py",
            *inputs,
            *options,
            env=os.environ | {"AWS_EC2_METADATA_DISABLED": "true"},
        )
    assert "3 segments are read by Arrow, and 0 inputs by Spark's scan" in process.stderr
    assert json.loads((tmp_path / "top" / "_recblend.json").read_text())["plan"] == "vectorized"
    expected = recblend.ensemble({sample.stem: sample for sample in SAMPLE_MODELS}, plan="sql")
    assert collect_rows(pd.read_parquet(tmp_path / "top").round(9)) == collect_rows(
        expected.round(9)
    )
