"""Builds legion_prof, which reads only the log format of its own release."""

from pathlib import Path

from harness.install import cached_directory, call, require

VERSION = "0.2503.0"


def install() -> Path:
    """The default features are all viewers and servers, which `statistics` does not use."""

    def make(directory: Path) -> None:
        cargo = require("cargo", "see https://rustup.rs, or pass --peer")
        options = ["--version", VERSION, "--locked", "--no-default-features"]
        call(cargo, "install", "legion_prof", *options, "--root", directory)

    return cached_directory("legion_prof", VERSION, make) / "bin/legion_prof"
