"""Reads the files of coming samples early, while a loader is waiting for slow storage."""
