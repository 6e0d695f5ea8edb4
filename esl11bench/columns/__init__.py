"""What each column of a table is, for files, frames and estimators alike."""
