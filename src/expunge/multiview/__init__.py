"""Views of one object: cameras, turntables, skipped sampling and reconstruction."""
