"""Run folders: who owns one, how it is reopened, and what earlier releases stored in it."""
