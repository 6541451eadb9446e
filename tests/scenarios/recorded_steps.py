"""Shows that equal results did not come from doing nothing, or from the checks putting stock's in their place."""

import sys

import torch
from harness import Mapped, digest


def fetched_with(steps, name, function, items, **options):
    """Like `fetched`. Under Stoker, each of `steps` must have been recorded, and no check may have failed."""
    seen = set()

    def watched(item):
        result = function(item)
        if (module := sys.modules.get("_stoker._agent.lazy.fetch")) is not None:
            fetch = module.current.fetch
            assert fetch is not None and not fetch.verifier.differs, f"a check failed in {name}"
            seen.update(*(origin.steps | {origin.site.name} for origin in fetch.origins))
            assert item != items[-1] or seen >= set(steps), f"{name} took only {seen}"
        return result

    # Each loader has its own checks and timings, and the report tells them apart by the class of the data set.
    loader = torch.utils.data.DataLoader(type(name, (Mapped,), {})(watched, items), **{"collate_fn": list, **options})
    return [digest(batch) for batch in loader]
