"""Worker processes, each forked from a template that has already done its imports."""
