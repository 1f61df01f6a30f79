"""Batches on disk, kept until the collector has them."""
