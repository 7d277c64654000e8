"""A run's requirements for its backend, and Spark's configuration from the environment."""

import importlib.util
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class BackendRequest:
    """The paths and frames of a run, and the user's engine options."""

    engine: str = "auto"
    paths: Sequence[str] = ()
    frames: Sequence[Any] = ()
    #: Spark's settings from flags.
    settings: Mapping[str, str] = field(default_factory=dict)
    comet: bool = False
    creates_delta: bool = False
    verbose: bool = False
    base: Path | None = None
    #: The command's name. None for the library, which does not configure Spark.
    command: str | None = None

    def add_tables(
        self, engine: str, paths: Sequence[str], frames: Sequence[Any]
    ) -> "BackendRequest":
        """Return a copy with an operation's `engine`, `paths` and `frames`."""
        return replace(self, engine=engine, paths=[*paths, *self.paths], frames=frames)


def is_under_spark_submit() -> bool:
    """Whether spark-submit started this process, in which case the JVM is already running."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def read_spark_defaults() -> dict[str, str]:
    """Return the settings of spark-defaults.conf."""
    package = importlib.util.find_spec("pyspark")
    home = os.environ.get("SPARK_HOME") or os.path.dirname((package and package.origin) or "")
    file = Path(os.environ.get("SPARK_CONF_DIR") or f"{home}/conf", "spark-defaults.conf")
    return parse_properties(file.read_text(errors="replace")) if file.is_file() else {}


def parse_properties(text: str) -> dict[str, str]:
    """Parse the text of a Spark properties file."""
    return dict(re.findall(r"^[ \t]*(spark\.[^\s=:]+)[ \t=:]+(.*?)\s*$", text, re.MULTILINE))


def get_default_file_system(settings: Mapping[str, str]) -> str:
    """Return the URL against which Spark, with `settings`, resolves a path without a scheme."""
    urls = [settings.get("spark.hadoop.fs.defaultFS")]
    for name in ("SPARK_CONF_DIR", "HADOOP_CONF_DIR", "YARN_CONF_DIR"):
        if name in os.environ and (site_file := Path(os.environ[name], "core-site.xml")).is_file():
            from xml.etree import ElementTree

            urls += [
                element.findtext("value", "").strip()
                for element in ElementTree.parse(site_file).iter("property")
                if element.findtext("name", "").strip() in ("fs.defaultFS", "fs.default.name")
            ]
    return next(filter(None, urls), "file:///")
