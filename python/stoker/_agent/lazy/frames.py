"""The recipes of a tensor that holds several images: the frames of a clip, or the instances of a mask."""

from collections.abc import Sequence

from ..._native import Recipe, Step


class Frames:
    """It stands where one recipe would. All have the same size and channels, and lie one after another."""

    __slots__ = ("channels", "recipes", "size")

    def __init__(self, recipes: Sequence[Recipe]) -> None:
        self.recipes, self.size, self.channels = recipes, recipes[0].size, recipes[0].channels

    def extend(self, steps: Sequence[Step]) -> "Frames | None":
        longer = [it for recipe in self.recipes if (it := recipe.extend(steps)) is not None]
        return Frames(longer) if len(longer) == len(self.recipes) else None


Recipes = Recipe | Frames


def split(recipes: Recipes) -> Sequence[Recipe]:
    return recipes.recipes if isinstance(recipes, Frames) else (recipes,)


def join(recipes: Sequence[Recipe]) -> Recipes:
    return recipes[0] if len(recipes) == 1 else Frames(recipes)
