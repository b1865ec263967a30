"""Intervals, verdict rules and the page."""
