"""The promise: each file in `scenarios` gives the same results under `stoker run` as without it."""

import json
from collections import Counter
from pathlib import Path

import pytest
from support import FORMATS, PYTHON, ROOT, UV, cache_entries, run, run_with_report

SCENARIOS = Path(__file__).with_name("scenarios")
NAMES = ["operators", "declared", "misuse", "loaders", "other_decoders", "public_files", "tensors", "hand_over"]
# With the newest, which the other tests use, these are the three newest Pillows and the two newest torches.
OLDER = {"pillow-12": ["pillow==12.*"], "pillow-11": ["pillow==11.*"], "torch-2.15": ["torch==2.15.*", "torchvision"]}


def differences(stock, native, path):
    if stock == native:
        return []
    if isinstance(stock, list) and isinstance(native, list) and len(stock) == len(native):
        pairs = enumerate(zip(stock, native, strict=True))
        return [line for index, pair in pairs for line in differences(*pair, f"{path}[{index}]")]
    return [f"{path}\n  stock:  {str(stock)[:400]}\n  stoker: {str(native)[:400]}"]


def compare(name, images, *ways, python=PYTHON, **settings):
    """Runs a file of scenarios plainly, and then once for each of `ways`, which are sets of variables."""
    file, env = SCENARIOS / f"{name}.py", {"TEST_IMAGES": images, "TEST_FORMATS": FORMATS, **settings}
    stock = json.loads(run(python, file, env=env).stdout)
    assert stock
    for way in ways or [{}]:
        result, report = run_with_report(python, file, env=env | way)
        native, problems = json.loads(result.stdout), list(report["notes"])
        for scenario, expected in stock.items():
            for part in ("result", "generators"):
                problems += differences(expected[part], native[scenario][part], f"{scenario}: {part}")[:5]
            if expected["native"] is not None:
                lines = range(*expected["lines"])
                loaders = [
                    loader
                    for loader in report["loaders"]
                    if loader["dataset"] == scenario or (loader["file"] == str(file) and loader["line"] in lines)
                ]
                if {round(loader["native_share"], 6) for loader in loaders} != {expected["native"]}:
                    problems.append(f"{scenario}: expected a native share of {expected['native']} in {loaders}")
        assert not problems, f"with {way}:\n" + "\n".join(problems)
    return report


def test_operators(images):
    compare("operators", images, {}, {"STOKER_PORTABLE": 1})


def test_declared_operators(images):
    loaders = {loader["dataset"]: loader for loader in compare("declared", images)["loaders"]}
    assert all(loaders[decoder]["native_share"] == 1 for decoder in ("JPEG", "PNG", "WEBP"))


def test_sounds(images):
    (loader,) = compare("sounds", images)["loaders"]
    assert "soundfile's conversion to floats" in [it["call"] for it in loader["savings"]] and not loader["mismatches"]


def test_misuse(images):
    compare("misuse", images)


def test_loaders(images):
    compare("loaders", images)


def test_repeats(images, home):
    hits = Counter()
    for loader in compare("repeats", images)["loaders"]:
        hits[loader["dataset"]] += loader["cache_hits"]
    assert min(hits["changed_arguments"], hits["computed_on_the_spot"], hits["changed_files"]) >= 9, hits
    assert sum(length < 2000 for length in cache_entries(home)) >= 9, "the results of 30 by 20 pixels are kept"


def test_streams(images):
    compare("streams", images)


def test_other_decoders(images):
    loaders = {loader["dataset"]: loader for loader in compare("other_decoders", images)["loaders"]}
    assert loaders["opencv"]["cache_hits"] > 8 and loaders["random_geometry_on_tensors"]["native_share"] > 0.4


def test_tensors(images):
    compare("tensors", images)


def test_public_files(images, formats):
    loaders = {loader["dataset"]: loader for loader in compare("public_files", images)["loaders"]}
    assert loaders["whole"]["cache_hits"] > 20
    # Damage within a scan often leaves a file that decodes. Those must have met the native decoder.
    assert loaders["damaged_jpeg"]["native_share"] > 0.1


@pytest.mark.full
@pytest.mark.parametrize("name", ["operators", "declared", "misuse", "other_decoders", "public_files", "tensors"])
def test_many_more_cases(name, images, formats):
    compare(name, images, TEST_SEED=1, TEST_SCALE=8)


@pytest.mark.full
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("versions", OLDER)
def test_older_versions(versions, name, images, formats):
    overlay = ROOT / "build" / "versions" / versions
    run(
        UV,
        "pip",
        "install",
        "--python",
        PYTHON,
        "--target",
        overlay,
        *OLDER[versions],
    )
    library, version = versions.replace("pillow", "PIL").split("-")
    found = run(PYTHON, "-c", f"import {library}; print({library}.__version__)", env={"PYTHONPATH": overlay}).stdout
    assert found.startswith(f"{version}.")
    compare(name, images, PYTHONPATH=overlay)


@pytest.mark.services
@pytest.mark.parametrize("which", ["oldest", "newest"])
def test_other_pythons(which, images, tmp_path):
    """The agent reads bytecode, which changes with each version."""
    python = ROOT / f"build/{which}-python/bin/python"
    run(UV, "venv", "--no-python-downloads", "--python", python, tmp_path / "other")
    run(UV, "pip", "install", "--python", tmp_path / "other", "timm")
    for name in ("operators", "misuse"):
        compare(name, images, python=tmp_path / "other/bin/python")
