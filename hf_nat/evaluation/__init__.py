"""Scores, reports and pictures. Each module imports its own libraries, some of which are slow to load."""
