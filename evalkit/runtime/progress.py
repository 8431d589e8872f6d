"""The progress bar."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from evalkit.core.errors import EvalkitWarning
from evalkit.runtime.session import Session
from evalkit.runtime.usage import current_usage


@dataclass
class Progress:
    """Counts that the work raises as it goes, and the bar that shows them."""

    total: int
    shown: bool = True
    title: str = ""
    done: int = 0
    failed: int = 0

    @contextmanager
    def drawn(self, session: Session) -> Iterator[Callable[[], None]]:
        """Give a function that redraws the bar and shows the session's warnings. The last state stays on screen."""
        bar = None
        nested = session.outer or current_usage.get()  # inside a task or an evaluator, it would be a bar for each row
        if self.shown and self.total and not nested:
            from tqdm.auto import tqdm

            bar = tqdm(total=self.total, desc=self.title, unit="row", miniters=1, smoothing=0.1, dynamic_ncols=True)

        def redraw(final: bool = False) -> None:
            while session.notices:
                warnings.warn(session.notices.popleft(), EvalkitWarning, stacklevel=1)
            if bar is not None and not bar.disable:
                summary, drawn = self._summary(session, final), bar.postfix
                bar.set_postfix_str(summary, refresh=summary != drawn and self.done == bar.n)
                if self.done > bar.n:  # an update by 0 would restart the clock that the rate is taken from
                    bar.update(self.done - bar.n)

        try:
            yield redraw
        finally:
            redraw(final=True)
            if bar is not None:
                bar.close()

    def _summary(self, session: Session, final: bool) -> str:
        usage = session.usage
        parts = [f"{self.failed:,} failed"]
        if usage.models:
            cost = "cost unknown" if math.isnan(usage.cost_usd) else f"${usage.cost_usd:,.4f}"
            parts += [f"{usage.hits:,} cached", cost]
        return ", ".join(filter(None, [*parts, " + ".join(usage.models) if final else session.status]))
