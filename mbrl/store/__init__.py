"""A run on disk: its folder, its checkpoint, earlier formats, and reading them back."""
