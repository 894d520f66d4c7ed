"""Memory that threads share, and wait for."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Budget:
    """The bytes that the threads of this process hold for one purpose."""

    def __init__(self) -> None:
        self._forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._changed, self.used = threading.Condition(), 0

    @contextmanager
    def reserve(self, size: int, limit: float) -> Iterator[None]:
        """Wait until `size` more bytes are within `limit`, or until nobody else holds any."""
        with self._changed:
            self._changed.wait_for(lambda: not self.used or self.used + size <= limit)
            self.used += size
        try:
            yield
        finally:
            with self._changed:
                self.used -= size
                self._changed.notify_all()
