"""Growing random trees, and sending rows down them."""
