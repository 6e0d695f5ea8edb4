"""The manual's tables and figures, from the stored scores."""


def rewrite() -> None:
    pass
