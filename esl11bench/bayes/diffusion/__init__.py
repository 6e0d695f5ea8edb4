"""Dirichlet diffusion trees (Neal 2003): sampling them, and placing new rows on them."""
