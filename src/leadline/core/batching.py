"""Group a stream of items by their total size."""

from collections.abc import Callable, Iterable, Iterator


def batch_by_size[T](
    items: Iterable[T], get_size: Callable[[T], int], min_batch_size: int
) -> Iterator[list[T]]:
    """Yield `items` in order, in non-empty batches that end once they reach `min_batch_size`."""
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        size += get_size(item)
        if size >= min_batch_size:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
