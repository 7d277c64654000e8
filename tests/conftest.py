"""Tests run on both engines. Spark's share one session, with Delta, as a command would start it."""

import json
import logging
import os
import shutil
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, Phase, settings

import recblend
from recblend import cli

os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
JAVA_HOME = os.environ.get("JAVA_HOME")
HAS_JAVA = shutil.which(f"{JAVA_HOME}/bin/java" if JAVA_HOME else "java") is not None
NO_JAVA = "Spark needs Java, which is not installed"
# Airflow turns on INFO, and py4j would then log at exit to a stream that pytest has closed.
logging.getLogger("py4j").setLevel(logging.WARNING)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        engine_name = getattr(item, "callspec", SimpleNamespace(params={})).params.get("engine")
        if engine_name == "spark" or "spark" in item.fixturenames:
            item.add_marker("spark")
        if item.path.parent.name == "integration":
            item.add_marker("integration")
        needs_spark = item.get_closest_marker("spark") is not None
        if needs_spark and not HAS_JAVA:
            item.add_marker(pytest.mark.skip(NO_JAVA))
        if config.pluginmanager.hasplugin("xdist"):
            # One worker runs all of Spark's tests, so that only one session starts and warms up.
            item.add_marker(pytest.mark.xdist_group("spark" if needs_spark else item.path.stem))


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    files = [report.nodeid.split("::")[0] for report in skipped if NO_JAVA in str(report.longrepr)]
    if files:
        counts = ", ".join(f"{files.count(file)} in {file}" for file in sorted(set(files)))
        terminalreporter.write_line(f"Spark tests skipped because Java is missing: {counts}")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from recblend.backends.request import BackendRequest
    from recblend.backends.spark import session

    spark_settings = {
        "spark.master": "local[2,2]",
        "spark.driver.memory": "3g",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -XX:TieredStopAtLevel=1"
        " -XX:ReservedCodeCacheSize=500m",
        "spark.sql.shuffle.partitions": "3",
        "spark.sql.codegen.cache.maxEntries": "4000",
        "spark.sql.codegen.aggregate.fastHashMap.capacityBit": "10",
        "spark.buffer.pageSize": "1m",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    return session.start_session(
        BackendRequest(settings=spark_settings, creates_delta=True, command="tests")
    )


@pytest.fixture(params=["duckdb", "spark"])
def engine(request):
    """The name of each engine in turn. `helpers.embedded` and `helpers.on_spark` choose one."""
    if request.param == "spark":
        request.getfixturevalue("spark")
    return request.param


@pytest.fixture
def lib(engine):
    """The library on each engine, with Spark's results as pandas frames."""

    def call(name, *arguments, **options):
        result = getattr(recblend, name)(*arguments, engine=engine, **options)
        if name == "split" and engine == "spark":
            return type(result)(*(part.toPandas() for part in result))
        return result.toPandas() if hasattr(result, "toPandas") else result

    return SimpleNamespace(**{name: partial(call, name) for name in recblend.__all__})


@pytest.fixture
def run_command(engine, capsys, tmp_path, monkeypatch):
    """Run a command on each engine in this process, from an empty directory.

    Returns its JSON summary, or its error message if `code` is not 0.
    """
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0, text=False, on=engine):
        tokens = [
            token
            for value in arguments
            for token in (value.split() if isinstance(value, str) else [str(value)])
        ]
        exit_code = cli.run([*tokens, "--engine", on, *([] if text else ["--json"])])
        stdout, stderr = capsys.readouterr()
        assert exit_code == code, stderr
        return stderr if code else stdout if text else json.loads(stdout)

    return run


@pytest.fixture(scope="session")
def lastfm_directory():
    if not os.environ.get("RECBLEND_LASTFM"):
        pytest.skip("RECBLEND_LASTFM does not name the Last.fm data")
    return Path(os.environ["RECBLEND_LASTFM"])
