"""Limit the requests or the tokens that one model object has in flight, across all its callers."""

import math
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from leadline.core.cancellation import POLL_INTERVAL_S, raise_if_canceled


class AdmissionQueue:
    """A weighted semaphore. It admits in order of arrival, so that no long request starves.

    `last_output_time` is when the server last sent output for any admitted request.
    """

    def __init__(self) -> None:
        self.last_output_time = -math.inf
        self._condition = threading.Condition()
        self._waiting_tickets: deque[object] = deque()
        self._admitted_weight = 0

    @contextmanager
    def admit_request(self, weight: int, capacity: int) -> Iterator[None]:
        """Wait until `weight` more fits within `capacity`, then hold it.

        A request over `capacity` runs alone, so that the server reports its overflow.
        """
        ticket, max_admitted_weight = object(), max(0, capacity - weight)
        with self._condition:
            tickets = self._waiting_tickets
            tickets.append(ticket)
            try:
                while tickets[0] is not ticket or self._admitted_weight > max_admitted_weight:
                    self._condition.wait(POLL_INTERVAL_S)
                    raise_if_canceled()
            finally:
                tickets.remove(ticket)
                self._condition.notify_all()
            self._admitted_weight += weight
        try:
            yield
        finally:
            with self._condition:
                self._admitted_weight -= weight
                self._condition.notify_all()
