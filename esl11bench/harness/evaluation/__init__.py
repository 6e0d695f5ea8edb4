"""What happens in a cell."""
