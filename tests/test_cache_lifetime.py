"""What stays in the cache after a run."""

import os
import signal
import subprocess
import time

from support import PYTHON, ROOT, STOKER, cache_entries, run, script

# Decodes files in every way that is cached, and prints how many entries have names after each.
READERS = """
import io, os, re, sys, cv2, numpy, stoker, torch, torchvision
from pathlib import Path
from PIL import Image
from support import cache_entries

photo, home = Image.effect_noise((160, 160), 60).convert("RGB"), Path(sys.argv[1])
decode, read = torchvision.io.decode_image, torchvision.io.read_file
pillow = lambda file: numpy.array(Image.open(file).convert("RGB"))
in_memory = lambda path: pillow(io.BytesIO(Path(path).read_bytes()))

def through_memfd(path):
    with open(os.memfd_create("decrypted"), "w+b", buffering=0) as file:
        file.write(Path(path).read_bytes())
        return pillow(f"/proc/self/fd/{file.fileno()}")

readers = {
    "bytes.jpg": in_memory,
    "bytes-rgb.jpg": in_memory,
    "bytes.png": in_memory,
    "bytes.webp": in_memory,
    "memfd.jpg": through_memfd,
    "imdecode.jpg": lambda path: cv2.imdecode(numpy.fromfile(path, numpy.uint8), cv2.IMREAD_COLOR),
    "tensor.jpg": lambda path: decode(read(path)),
    "file.jpg": pillow,
    "file-rgb.jpg": pillow,
    "file.webp": pillow,
    "imread.jpg": cv2.imread,
    "path.jpg": decode,
    "read_image.jpg": torchvision.io.read_image,
}
for number, (name, reader) in enumerate(readers.items()):
    photo.rotate(number).save(name, quality=95, keep_rgb="rgb" in name)
    dataset = type(name, (), {"__len__": lambda _: 1, "__getitem__": lambda *_: reader(name)})()
    # Each epoch has a new worker, and the third finds what the second left.
    loader, expected = torch.utils.data.DataLoader(dataset, num_workers=1), torch.as_tensor(reader(name))
    assert all(batch[0].equal(expected) for epoch in range(3) for batch in loader)
    print(name, len(cache_entries(home)), flush=True)
    if name == "tensor.jpg":
        print(*re.findall(r"(\\d+) cache hit", stoker.report()), flush=True)
sys.stdin.read()
"""


def test_only_the_pixels_of_files_outlive_a_run_that_is_killed(tmp_path, home):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    command = [STOKER, "run", PYTHON, script(tmp_path, READERS), home]
    environment = {"TMPDIR": str(temporary), "PYTHONPATH": str(ROOT / "tests")}
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | environment, **options) as process:
        try:
            lines = [process.stdout.readline().split() for _ in range(14)]
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    hits = list(map(int, lines.pop(7)))
    assert len(hits) == 7 and all(hits), hits
    assert [int(count) for _, count in lines] == [0] * 7 + [1, 2, 3, 4, 5, 6], lines
    left = [path for folder in (home, temporary) for path in folder.rglob("*") if path.is_file()]
    assert len(cache_entries(home)) == 6
    assert sum(path.stat().st_blocks * 512 for path in left if path.name != "seen") < 9 * 160 * 160 * 3


def test_any_run_deletes_what_has_expired(home):
    names = ("pixels-1/entries/old", "checks-1/old", "pixels-1/entries/recent", "mine/old")
    for name in names:
        path = home / "cache" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.utime(path, (time.time() - (8 if path.name == "old" else 6) * 86400,) * 2)
    run(STOKER, "run", "--cache", 0, "true")
    assert [(home / "cache" / name).exists() for name in names] == [False, False, True, True]

    # This is the mark of a cache that may hold images which were never files.
    (home / "cache/pixels-1/ledger").touch()
    run(STOKER, "run", "true")
    assert not (home / "cache/pixels-1").exists()
