"""Replays a real history through ortak. `scripts/replay` runs it."""
