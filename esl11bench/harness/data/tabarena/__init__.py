"""TabArena v0.1 (Erickson et al. 2025): its sets, with the first split of each, and its entries' published scores."""
