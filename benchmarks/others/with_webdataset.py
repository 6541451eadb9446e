import random
import sys
from pathlib import Path

import torch
import webdataset
from common import BATCH, IMAGENET, WORKERS, train

files = sorted(Path(sys.argv[1]).glob("*/*"))
with webdataset.ShardWriter("shard-%04d.tar", maxcount=BATCH, verbose=0) as shards:
    for index, file in enumerate(files):
        shards.write({"__key__": str(index), "jpg": file.read_bytes(), "cls": int(file.parent.name)})

urls = sorted(map(str, Path().absolute().glob("shard-*.tar")))
samples = webdataset.WebDataset(urls, shardshuffle=False).shuffle(256, rng=random.Random(0)).decode("pil")
batches = samples.to_tuple("jpg", "cls").map_tuple(IMAGENET, None).batched(BATCH)
train(torch.utils.data.DataLoader(batches, batch_size=None, num_workers=WORKERS))
