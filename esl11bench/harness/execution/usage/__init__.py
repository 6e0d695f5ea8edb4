"""What a worker really imported and read, and whether any of it has changed since."""
