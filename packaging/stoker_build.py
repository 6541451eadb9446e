"""The build backend: maturin's, after building the `stoker` binary, which maturin would leave out."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import maturin

# Named in pyproject.toml. What is in its `scripts` folder is installed in `bin`.
DATA = Path("build/wheel-data")


os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def _build_binary() -> None:
    if shutil.which("cargo") is None:
        sys.exit("error: building Stoker needs cargo\nhint: install Rust from https://rustup.rs")
    command = [
        "cargo",
        "build",
        "--release",
        "--locked",
        "-p",
        "stoker-cli",
        "--message-format=json-render-diagnostics",
    ]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    (binary,) = filter(None, (json.loads(line).get("executable") for line in lines))
    (DATA / "scripts").mkdir(parents=True, exist_ok=True)
    shutil.copy(binary, DATA / "scripts")


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None) -> str:
    _build_binary()
    arguments = maturin.get_maturin_pep517_args(config_settings)
    if "--compatibility" not in arguments:
        # Under pip, maturin would tag the wheel `linux`. This asks for the oldest manylinux that it satisfies.
        arguments = [*arguments, "--compatibility", "pypi"]
    return str(maturin.build_wheel(wheel_directory, {"maturin.build-args": arguments}, metadata_directory))


def build_sdist(sdist_directory: str, config_settings: Any = None) -> str:
    DATA.mkdir(parents=True, exist_ok=True)
    return str(maturin.build_sdist(sdist_directory, config_settings))
