"""What the tests share: made-up files and models, private servers, and a user's installation."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
