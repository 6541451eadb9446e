"""Puts a step's exception into words."""

import traceback

from . import open_files


def describe(error: BaseException) -> str:
    """The error, and then its traceback from the user's own code on."""
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_globals.get("__name__", "").startswith("stoker.data."):
        frames = frames.tb_next
    summary = "".join(traceback.format_exception_only(error)).strip() + open_files.hint(error)
    text = (
        f"{summary}\n\n{''.join(traceback.format_exception(type(error), error, frames)).rstrip()}"
        if frames
        else summary
    )
    return text.encode(errors="backslashreplace").decode()
