"""The project's own tools: its figures, its book and its lint. They are not installed."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CHAPTERS = ROOT / "out" / "chapters"  # executed notebooks, which the figures and the book share
