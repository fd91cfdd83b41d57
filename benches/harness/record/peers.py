"""Installs VizTracer and py-spy beside an interpreter."""

from pathlib import Path

from harness.common import ROOT
from harness.install import call, kept_folder

VERSIONS = {"VizTracer": "1.1.1", "py-spy": "0.4.4"}

# VizTracer saves faster and smaller through orjson.
_PACKAGES = [*(f"{name}=={version}" for name, version in VERSIONS.items()), "orjson==3.13.0"]


def python(version: str) -> Path:
    """The interpreter that every contender runs. `py-spy` is in the same folder."""
    base = ROOT / f"target/pythons/{version}/bin/python3"
    if not base.exists():
        call(ROOT / "xtask/pythons")

    def make(folder: Path) -> None:
        call(base, "-m", "venv", folder)
        call(folder / "bin/pip", "install", "-q", "--disable-pip-version-check", *_PACKAGES)

    recipe = "\n".join([str(base.resolve()), *_PACKAGES])
    return kept_folder(f"record-{version}", recipe, make) / "bin/python"
