"""Files are read once, and archives only forwards."""

import gzip
import io
import sys
import tarfile
import tempfile
from pathlib import Path

from harness import JPEGS, attempt, encoded, fetched, load, main, scenario
from PIL import Image
from torchvision.datasets import folder

PHOTO = load(JPEGS[0]).resize((400, 300))


def from_archive(format, **options):
    class Counting(gzip.GzipFile):
        rewinds = 0

        def seek(self, offset, whence=0):
            self.rewinds += whence == 0 and offset < super().seek(0, 1)
            return super().seek(offset, whence)

    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for angle in range(4):
            file, member = encoded(PHOTO.rotate(angle), format, **options), tarfile.TarInfo(str(angle))
            member.size = len(file)
            archive.addfile(member, io.BytesIO(file))
    stream = Counting(fileobj=io.BytesIO(packed.getvalue()))
    with tarfile.open(fileobj=stream, mode="r:") as archive:

        def read(_):
            member = archive.extractfile(archive.next())
            return Image.open(member).convert("RGB").resize((20, 20)), member.tell()

        return fetched(read, range(4)), stream.rewinds


@scenario(native=1)
def archives():
    return [from_archive("JPEG"), from_archive("PNG"), from_archive("WEBP", lossless=True, method=0)]


@scenario
def archive_of_files_that_pillow_decodes():
    return from_archive("JPEG", keep_rgb=True)


@scenario
def image_folders_open_each_file_once():
    exif, opened = Image.Exif(), []
    exif[270] = "a long description" * 80
    files = {
        "a.jpg": encoded(PHOTO, "JPEG", exif=exif),
        "b.png": encoded(PHOTO, "PNG"),
        "c.jpg": encoded(PHOTO, "JPEG"),
    }
    with tempfile.TemporaryDirectory() as root:
        paths = [str(Path(root, name)) for name in files]
        for path, file in zip(paths, files.values(), strict=True):
            Path(path).write_bytes(file)
        sys.addaudithook(lambda event, details: event == "open" and details[0] in paths and opened.append(details[0]))
        results = fetched(folder.pil_loader, paths * 2), len(opened)
        Path(paths[1]).write_bytes(files["b.png"][:2000])
        return results, fetched(lambda path: attempt(folder.pil_loader, path), paths)


if __name__ == "__main__":
    main()
