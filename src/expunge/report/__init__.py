"""The pages that people read, made from the records."""
