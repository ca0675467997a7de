"""Proposes edits for `fix`. It runs in the user's Python, which alone can parse the user's code."""
