"""The harness: it plans a comparison, runs its cells, stores their results and reports on them."""
