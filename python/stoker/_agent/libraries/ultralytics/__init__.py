"""Ultralytics' data sets. Its own code runs, draws its numbers and moves its boxes, with proxies for its images."""
