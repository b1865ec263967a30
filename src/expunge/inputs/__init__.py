"""Concepts, prompts and pictures."""
