import os

import pytest

for name in list(os.environ):
    if name.startswith(("AWS_", "SLURM_")) or name in ("RANK", "WORLD_SIZE", "TF_CONFIG", "RAY_ADDRESS"):
        del os.environ[name]
os.environ.update(NO_GCE_CHECK="true", RAY_USAGE_STATS_ENABLED="0", TOKENIZERS_PARALLELISM="false")


@pytest.fixture
def shards(tmp_path):
    """The numbers below 103, as JSON Lines in five uneven files."""
    folder = tmp_path / "shards"
    folder.mkdir()
    for index, (start, end) in enumerate([(0, 40), (40, 41), (41, 41), (41, 75), (75, 103)]):
        (folder / f"{index}.jsonl").write_text("".join(f"{number}\n" for number in range(start, end)))
    return folder
