"""The members of a stack, their held-out predictions, and the weights and distribution that come from those."""
