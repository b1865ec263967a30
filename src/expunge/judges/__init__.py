"""Images to hits."""
