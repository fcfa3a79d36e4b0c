"""The exercises and their checker, hints and solutions, progress, and real data."""
