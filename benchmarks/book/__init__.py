"""The presets of the book's chapter, their stored scores, and the manual's tables of all stored scores."""
