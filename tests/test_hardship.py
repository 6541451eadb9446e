"""Damaged caches, full disks, tight limits, dead workers and Ctrl-C."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from PIL import Image
from support import PYTHON, STOKER, cache_entries, run, run_with_report, script, state_of, wait_for

# Runs an epoch for each line of its input, and says whether every batch was what Pillow makes outside a loader.
EPOCHS = """
import os, sys, torch
from torchvision import datasets, transforms as t
dataset = datasets.ImageFolder(sys.argv[1], t.Compose([t.Resize(250), t.CenterCrop(224), t.ToTensor()]))
loader = torch.utils.data.DataLoader(dataset, 15, num_workers=1)
for line in sys.stdin:
    print(all(images.equal(torch.stack([image for image, _ in dataset])) for images, _ in loader), flush=True)
"""


@contextmanager
def started(*command):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([STOKER, "run", *map(str, command)], start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_the_cache_is_never_stale_and_survives_damage(tmp_path, images, home):
    folder, report = Path(shutil.copytree(images, tmp_path / "images")), tmp_path / "report.json"
    for_pillow = folder / "0" / "00.jpg"
    Image.open(for_pillow).save(for_pillow, keep_rgb=True)
    with started("--report", report, PYTHON, script(tmp_path, EPOCHS), folder) as process:

        def epochs(count):
            for _ in range(count):
                print(file=process.stdin, flush=True)
                assert process.stdout.readline() == "True\n"

        epochs(3)
        assert len(cache_entries(home)) >= 15

        # The same path, inode, length and modification time, and another picture.
        changed = folder / "1" / "01.jpg"
        before, contents = changed.stat(), bytearray(changed.read_bytes())
        contents[contents.index(b"\xff\xdb") + 5] += 9
        changed.write_bytes(contents)
        os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
        epochs(2)

        draw, neighbour = random.Random(0), max(map(Path.read_bytes, home.glob("cache/pixels-2/segment-*")), key=len)
        for damage in (lambda it: it[: len(it) // 2], lambda it: draw.randbytes(len(it)), lambda it: neighbour):
            for path in [*home.glob("cache/pixels-2/*"), *home.glob("cache/checks-1/*")]:
                path.write_bytes(damage(path.read_bytes()))
            epochs(3)

        (home / "cache" / "mine").write_text("not Stoker's")
        assert "freed" in run(STOKER, "clean").stderr
        assert [path.name for path in (home / "cache").iterdir()] == ["mine"]
        epochs(1)
        process.communicate()
    assert json.loads(report.read_text())["loaders"][0]["cache_hits"] >= 4 * 14


@pytest.mark.parametrize(("size", "limit"), [("0", 0), ("300K", 300 << 10)])
def test_the_cache_keeps_to_its_size(tmp_path, images, home, size, limit):
    result, report = run_with_report(PYTHON, script(tmp_path, EPOCHS), images, flags=["--cache", size], input="\n" * 3)
    assert result.stdout == "True\n" * 3
    assert sum(path.stat().st_blocks * 512 for path in home.glob("cache/pixels-2/*")) <= limit
    assert (report["loaders"][0]["cache_hits"] > 0) == (limit > 0)


@pytest.mark.services
def test_a_full_disk_and_a_tiny_dev_shm(tmp_path, images, home):
    unshare = ["unshare", "--mount"] + ["--map-root-user"] * (os.getuid() != 0)
    if run(*unshare, "true", check=False).returncode:
        pytest.skip("needs a mount namespace")
    home.mkdir()
    mounts = f'mount -t tmpfs -o size=256k x /dev/shm && mount -t tmpfs -o size=128k x "{home}" && exec "$@"'
    result, report = run_with_report(
        PYTHON,
        script(tmp_path, EPOCHS),
        images,
        prefix=[*unshare, "sh", "-c", mounts, "sh"],
        flags=["--cache", "1G"],
        input="\n" * 3,
    )
    assert result.stdout == "True\n" * 3
    assert report["loaders"][0]["native_share"] == 1


def test_an_unusable_home_and_few_descriptors(tmp_path, images):
    path = script(
        tmp_path,
        """
        import resource, sys, torch
        from torchvision import datasets, transforms as t
        # A trial would leave some batches to stock.
        sys.modules["_stoker._agent.report.timing"].Site.needs_trial = lambda _: False
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
        dataset = datasets.ImageFolder(sys.argv[1], t.Compose([t.Resize((8, 8)), t.ToTensor()]))
        kept = [images for images, _ in torch.utils.data.DataLoader(dataset, sampler=[0, 1] * 200, num_workers=2)]
        assert all(images.equal(dataset[index % 2][0][None]) for index, images in enumerate(kept))
        """,
    )
    _, report = run_with_report(PYTHON, path, images, env={"STOKER_HOME": "/dev/null/home"}, flags=["--cache", "1G"])
    assert report["loaders"][0]["native_share"] == 1
    assert report["notes"][0].startswith("the cache is off: /dev/null/home")


ENDLESS = """
import itertools, multiprocessing, sys, torch
sys.modules["_stoker._agent.report.timing"].Site.needs_trial = lambda _: False
from torchvision import datasets, transforms as t
dataset = datasets.ImageFolder(sys.argv[1], t.Compose([t.RandomResizedCrop(224), t.ToTensor()]))
loader = torch.utils.data.DataLoader(dataset, 32, sampler=itertools.cycle(range(15)), num_workers=int(sys.argv[2]))
for index, batch in enumerate(loader):
    if index == int(sys.argv[3]):
        print(*(worker.pid for worker in multiprocessing.active_children()), flush=True)
"""


@pytest.mark.parametrize(("workers", "end"), [(2, "worker"), (2, "interrupt"), (0, "interrupt")])
def test_a_dead_worker_or_ctrl_c_ends_the_job(tmp_path, images, workers, end):
    with started(PYTHON, script(tmp_path, ENDLESS), images, workers, 5) as process:
        children = list(map(int, process.stdout.readline().split()))
        if end == "worker":
            os.kill(children[0], signal.SIGKILL)
        else:
            os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=120)[1]
        wait_for(lambda: all(state_of(child) == "Z" for child in children))
    assert (process.returncode, "DataLoader worker" in errors) == ((1, True) if end == "worker" else (-2, False))
    assert "100% native" in errors


@pytest.mark.full
def test_kills_while_the_cache_fills(tmp_path, images, home):
    draw = random.Random(0)
    for _ in range(10):
        for path in sorted(home.glob("cache/pixels-2/segment-*"))[::2]:
            path.unlink()
        with started(PYTHON, script(tmp_path, ENDLESS), images, 2, 0) as process:
            process.stdout.readline()
            for path in home.glob("cache/pixels-2/segment-*"):
                path.write_bytes(b"")
            time.sleep(draw.uniform(0, 0.02))
        assert run(STOKER, "run", PYTHON, script(tmp_path, EPOCHS), images, input="\n\n").stdout == "True\nTrue\n"


@pytest.mark.full
def test_memory_and_descriptors_stay_flat(tmp_path, images):
    path = script(
        tmp_path,
        """
        import os, sys, torch
        from torchvision import datasets, transforms as t
        sys.modules["_stoker._agent.report.timing"].Site.needs_trial = lambda _: False
        def use():
            return int(open("/proc/self/statm").read().split()[1]) * 4096, len(os.listdir("/proc/self/fd"))
        dataset = datasets.ImageFolder(sys.argv[1], t.Compose([t.RandomResizedCrop(64), t.ToTensor()]))
        collate = lambda samples: (torch.utils.data.default_collate(samples), use())
        for workers in (0, 1):
            order = list(range(15)) * 4000
            loader = torch.utils.data.DataLoader(dataset, 30, sampler=order, num_workers=workers, collate_fn=collate)
            uses = [(*theirs, *use()) for _, theirs in loader]
            growth = [late - early for early, late in zip(uses[200], uses[-1])]
            assert max(growth[::2]) < 16 << 20 and max(growth[1::2]) < 10, growth
        """,
    )
    assert run_with_report(PYTHON, path, images)[1]["loaders"][0]["native_share"] == 1
