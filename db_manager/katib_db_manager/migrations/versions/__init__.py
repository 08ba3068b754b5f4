"""One module for each revision. What a released revision does to a database never changes."""
