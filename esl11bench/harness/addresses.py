"""The names of users' objects, and of metrics, as people type them."""


def as_address(text: str) -> str:
    """`module:name`, where the module may have been written as a path, such as ./models/mine.py."""
    module, colon, attribute = text.strip().rpartition(":")
    return module.removeprefix("./").removesuffix(".py").replace("/", ".") + colon + attribute


def as_metric_name(text: str) -> str:
    """A scorer's address keeps its letter case; a name may be spelled loosely."""
    if ":" in text:
        return as_address(text)
    return text.strip().lower().replace("-", "_").replace(" ", "_").replace("logloss", "log_loss")
