"""What a record says of the machine that made it."""

import hashlib
import os
import platform
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def machine() -> str:
    """The processor, and a tag that tells hosts apart without naming them."""
    host = hashlib.sha256(platform.node().encode()).hexdigest()[:6]
    return f"{_processor()}, {os.cpu_count()} cores, host {host}"


def _processor() -> str:
    """Name the processor with its generation, since a virtual machine may call several alike, such as "AMD EPYC"."""
    with suppress(OSError):
        described = Path("/proc/cpuinfo").read_text()
        if found := re.search(r"cpu family\s*: (\d+)\nmodel\s*: (\d+)\nmodel name\s*: (.*)", described):
            family, model, name = found.groups()
            return f"{name} (family {family} model {model})"
    return platform.processor() or platform.machine()


def forget_peak() -> None:
    """Reset the peak of memory, so that receiving the data does not count as the cell's use."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak_mb() -> int:
    """The most memory that this process has held."""
    with suppress(OSError):  # getrusage would count the parent's memory at the time of the fork
        if found := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()):
            return int(found[1]) >> 10
    import resource  # which Windows lacks

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak >> 20 if sys.platform == "darwin" else peak >> 10
