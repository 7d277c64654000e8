"""Fails each S3 request of a run in turn, and checks the output and the retry."""

import io
from contextlib import redirect_stderr, redirect_stdout
from itertools import count
from pathlib import Path

import recblend
from recblend import cli
from recblend.errors import InputError
from recblend.storage import listing, paths

INPUTS = {
    "in/model.csv": "user,item,score\n1,1,4\n1,2,3\n1,3,2\n1,4,1\n",
    "in/seen/dt=1/part.csv": "user,item\n1,1\n",
    "in/seen/dt=2/part.csv": "user,item\n1,2\n",
}
#: For each scenario: the flags of an earlier run or None, those of the failing run, the path that
#: is read back, and the items expected there before and after. `{}` is a new prefix for each run.
SCENARIOS = {
    "seen": (None, "--seen s3://recs/in/seen --output {}/top.csv", "top.csv", None, [3, 4]),
    "glob": (None, "--seen s3://recs/in/s*/*/*.csv --output {}/top.csv", "top.csv", None, [3, 4]),
    "csv": ("-k 1 --output {}/top.csv", "--overwrite --output {}/top.csv", "top.csv", [1], [1, 2]),
    "parquet": (None, "--output {}/top", "top", None, [1, 2]),
    "parquet-partition": (None, "--output {}/top/dt=1", "top", None, [1, 2]),
    "delta": (None, "--format delta --output {}/top/dt=1", "top/dt=1", None, [1, 2]),
    "delta-replace": (
        "-k 1 --format delta --output {}/top",
        "--overwrite --output {}/top --previous {}/top",
        "top",
        [1],
        [1, 2],
    ),
}


def run_ensemble(arguments):
    """Returns the exit code and the standard error."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        return cli.run(["ensemble", *arguments.split(), "--engine", "duckdb"]), errors.getvalue()


def read_items(url):
    """The items that recblend's reader finds at `url`, or None if it finds no table."""
    try:
        table_files = listing.list_table_files(paths.locate_without_spark(url), {})
    except InputError as error:
        if "is incomplete" not in str(error):
            raise
        return None
    if not (table_files.files or table_files.delta_tables):
        return None
    return sorted(recblend.ensemble({"top": url}, engine="duckdb")["item"].tolist())


def fail_each_request(client, proxy, name, is_outage):
    """Fail request n, or with `is_outage` all from n on, for every n. Returns the request count."""
    earlier_flags, flags, table, old_items, new_items = SCENARIOS[name]
    for key, text in INPUTS.items():
        client.put_object(Bucket="recs", Key=key, Body=text.encode())
    client.download_file("recs", "in/model.csv", "model.csv")
    for failing_index in count():
        bucket = f"{name}-{int(is_outage)}-{failing_index}"
        client.create_bucket(Bucket=bucket)
        prefix = bucket if "--seen" in flags else f"s3://{bucket}"  # these test only the reads
        if earlier_flags:
            assert run_ensemble(f"model.csv {earlier_flags}".replace("{}", prefix)) == (0, "")
        arguments = f"model.csv -k 2 {flags}".replace("{}", prefix)
        proxy.set_fault(lambda index, _, n=failing_index: index >= n if is_outage else index == n)
        exit_code, message = run_ensemble(arguments)
        request_count, has_written = proxy.request_count, proxy.has_written
        proxy.set_fault()
        context = f"{name}, request {failing_index}: exit {exit_code}, {message}"
        assert exit_code in (0, 2), context
        if (
            exit_code
            and request_count > failing_index
            and not (has_written or Path(bucket).exists())
        ):
            continue
        items = read_items(f"{prefix}/{table}")
        assert items in ([new_items] if exit_code == 0 else [old_items, new_items]), context
        if items != new_items:
            assert run_ensemble(arguments) == (0, ""), context
            assert read_items(f"{prefix}/{table}") == new_items, context
        if request_count <= failing_index:
            assert exit_code == 0, context
            return request_count
