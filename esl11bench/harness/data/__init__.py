"""Data sets: catalogue, downloads, readers and generators."""
