"""The public API and the run folder."""
