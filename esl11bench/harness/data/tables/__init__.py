"""Reading users' own tables, as people really save them."""
