"""Pictures to hits."""
