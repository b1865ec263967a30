"""What erasers and attacks share: cases, the optimisation loop, losses, inversion and the cache."""
