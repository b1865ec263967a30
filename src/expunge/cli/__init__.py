"""Flags to library calls."""
