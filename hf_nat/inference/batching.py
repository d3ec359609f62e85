"""Group sentences of like length, so that little is padding."""

from collections.abc import Iterator, Sequence


def token_batches(lengths: Sequence[int], max_tokens: int, max_rows: int | None = None) -> Iterator[list[int]]:
    """Indices, shortest first, in batches of at most `max_tokens` with padding. A longer sentence goes alone.

    Sentences of equal length keep their order.
    """
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and ((len(batch) + 1) * lengths[index] > max_tokens or len(batch) == max_rows):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
