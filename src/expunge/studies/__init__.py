"""The parts of `expunge compare`."""
