"""The suites' scores for the built-in methods, which ship with the package so that a user fits only their own."""
