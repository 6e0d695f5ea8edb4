"""Where and when cells run."""
