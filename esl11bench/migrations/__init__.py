"""All that exists only to open older results, study files and pickles."""
