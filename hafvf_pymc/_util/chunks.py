"""Long work is done in parts, so that memory stays bounded."""

MEMORY = 240_000_000  # bytes for one part; the parts decide the order of a seed's random numbers


def chunks(count: int, bytes_each: int) -> list[slice]:
    """Runs of `count` items, each with as many as `MEMORY` allows, and at least one."""
    size = max(1, MEMORY // bytes_each)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
