"""Named random streams, so that no two stages of a run share a seed."""

import hashlib


def seed_for(*labels: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(labels).encode()).digest()[:7], "big")
