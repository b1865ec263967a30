"""Each command as a function: it reads the files, calls the core and writes the run folder."""
