"""One run: its folder, its checkpoint, and the session that trains it."""
