"""Ways to find conditions that bring a concept back. An attack never judges itself."""
