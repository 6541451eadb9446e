"""soundfile's pure calls."""

from ...pure.library import Library

BINARIES = r"/lib(sndfile|FLAC|vorbis|ogg|opus|mpg123)[^/]*$"
SOUNDFILE = Library(("soundfile",), uses=("_soundfile", "cffi"), binaries=BINARIES, computes=False)
