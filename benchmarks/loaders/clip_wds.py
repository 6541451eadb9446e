"""open_clip's own training input, from a WebDataset shard."""

import random
from argparse import Namespace

import open_clip
from open_clip.model_traits import CLIP_TRAITS
from open_clip_train.data import get_wds_dataset

from . import WORKERS, Counted, files


def train(folder: str) -> Counted:
    count = len(files(folder, "cls/*/*.jpg"))
    data = {"train_data": f"{folder}/shard-000.tar", "train_num_samples": count, "train_data_upsampling_factors": None}
    options = Namespace(
        **data, dataset_resampled=False, seed=0, batch_size=min(32, count), workers=WORKERS, world_size=1
    )
    transform, tokenizer = open_clip.image_transform(224, is_train=True), open_clip.get_tokenizer("ViT-B-32")
    loader = get_wds_dataset(options, transform, True, tokenizer=tokenizer, model_traits=CLIP_TRAITS).dataloader
    # Its shuffle of samples would be seeded by the clock.
    for stage in loader.pipeline[0].dataset.pipeline:
        if "bufsize" in getattr(stage, "kw", ()):
            stage.kw["rng"] = random.Random(0)
    return loader, count
