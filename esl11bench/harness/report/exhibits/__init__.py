"""The report's tables and figures. Each is a function that yields as many as a study calls for, which may be none."""
