"""How fast to send: ramp up until the provider objects, then hold its limit."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from evalkit.runtime.chance import Chance

_RAMP_START = 20.0  # requests a second
_RAMP_STEP = 4.0  # added by each request, so the rate doubles about every 0.17 s
_SURE = 150  # a rate is never taken to be known better than to one part in this many
_SLOWEST = 0.5  # requests a second, below which a rate is believed only on several answers
_STALE = 25.0  # seconds at one pace with no rejection, after which twice that pace is tried
_STEADY = 16  # requests accepted in a row, after which their pace is not put down to a saved-up allowance
_JITTER = 0.012  # seconds left between requests where a limit has no slack


class Bucket:
    """Allows `rate` units a second, and saves up `burst` seconds' worth to make up for late timers."""

    def __init__(self, rate: float, now: float, level: float = 0.0, burst: float = 0.5) -> None:
        self.rate, self.level, self._at, self._burst = rate, level, now, burst

    def delay(self, cost: float, now: float) -> float:
        need = min(cost, self.rate)  # more than a second's worth goes into debt
        self.level = min(max(need, self.rate * self._burst), self.level + (now - self._at) * self.rate)
        self._at = now
        return (need - self.level) / self.rate


class Mark(NamedTuple):
    """A moment, and how many units had been sent before it."""

    at: float
    units: float


@dataclass(frozen=True)
class Rejection:
    """A 429 for a request of `cost` units that went out at `sent`, with the seconds that the server asked for."""

    sent: Mark
    cost: float
    wait: float
    now: float


class Limit:
    """One of a provider's limits, in requests or in tokens, learnt from its rejections.

    At a rejection the provider's allowance is empty, so what it accepted between two rejections, over the time
    between them, is its rate. What it accepted in any stretch before one gives the rate too, if a second's
    allowance was saved up. From that measure the pace creeps up, the slower the surer the measure is, until the
    next rejection measures it again.
    """

    def __init__(self) -> None:
        self._bucket: Bucket | None = None
        self._sent = self._refunded = 0.0
        self._sends: deque[Mark] = deque(maxlen=4096)  # since the last rejection
        self._rejections: deque[Mark] = deque(maxlen=8)
        self._measured, self._trust, self._since, self._set_at = 0.0, 1.0, 0, 0.0
        self._reported = self._held = 0.0

    def delay(self, cost: float, now: float) -> float:
        return self._bucket.delay(cost, now) if self._bucket else 0.0

    def send(self, cost: float, now: float) -> Mark:
        mark = Mark(now, self._sent)
        self._sends.append(Mark(now, self._sent - self._refunded))
        self._sent += cost
        if self._bucket:
            self._bucket.level -= cost
            if self._bucket.level < self._bucket.rate / 4:  # only a pace that holds the run back is worth testing
                self._since, self._held = self._since + 1, self._held + cost / self._bucket.rate
                self._bucket.rate = self._trial_rate()
        return mark

    def _trial_rate(self) -> float:
        """The measured rate, creeping up. After long with no rejection it soars: others may have left the account."""
        creep = 1 + (self._since / min(self._trust**1.5, 2 * _SURE)) ** 3 / self._trust
        stale = min(self._held / _STALE, 2)
        soared = self._measured * 2 ** min(stale, self._since / (2 * _SURE)) ** 4
        regained = min(self._measured * 2**stale**4, self._reported / (1 + _JITTER))
        return min(max(self._measured * creep, soared, regained), self._measured * 1.15 ** min(self._since, 100))

    def refund(self, cost: float, *, by_chance: bool = False) -> None:
        """A rejected request used none of the allowance. One rejected by chance gives its turn to the next."""
        self._refunded += cost
        if by_chance and self._bucket:
            self._bucket.level += cost

    def adopt(self, per_minute: float, rejection: Rejection, trust: float = 2 * _SURE) -> None:
        """Start from the reported limit. Rejections still correct it, since others may share the account."""
        if self._bucket is None:
            self._reported = per_minute / 60
            self._set(self._reported, trust, rejection)

    def predates(self, rejection: Rejection) -> bool:
        """Whether the rejected request went out before the pace was last cut."""
        return rejection.sent.at < self._set_at and bool(self._rejections)

    def exceeded(self, rejection: Rejection) -> bool:
        """Measure the rate again. False if there is none to measure, because nothing is being accepted."""
        here = Mark(rejection.sent.at, rejection.sent.units - self._refunded)
        if self.predates(rejection):
            return True
        if self._rejections or not self._reported:
            refused_all = len(self._rejections) >= 4 and here.units <= self._rejections[-4].units
            if refused_all or (here.units <= 0 and not self._reported):
                return False
            self._set(*self._measure(here, rejection), rejection)
        self._sends.clear()
        self._rejections.append(here)
        if rejection.wait > 1:  # a long pause that the provider ordered says nothing about its rate
            shifted = (Mark(mark.at + rejection.wait - 1, mark.units) for mark in self._rejections)
            self._rejections = deque(shifted, maxlen=8)
        return True

    def _measure(self, here: Mark, rejection: Rejection) -> tuple[float, float]:
        """The rate, and to one part in how many it is known."""
        cost, sends = rejection.cost, [mark for mark in self._sends if mark.units < here.units and mark.at <= here.at]
        rate, trust = 0.0, 1.0
        if self._rejections:
            # A span in which we sent too slowly understates the rate, so take the one that proves the most.
            spans = [(here.units - start.units, max(here.at - start.at, 1e-3)) for start in self._rejections]
            units, seconds = max(spans, key=lambda span: (span[0] - cost) / span[1])
            rate, trust = max(units, cost / 2) / seconds, units / cost
        if sends:
            least = max((here.units - start.units) / (sends[-1].at - start.at + 1) for start in sends)
            most = max((here.units - start.units + cost) / (here.at - start.at + 1) for start in sends)
            if rate < least < most:
                rate, trust = least, max(trust, least / (most - least))
        if len(sends) > _STEADY and (gap := sends[-1].at - sends[-2].at) > 1:
            # Under one a second, a limit may save nothing up. Spans then understate it, and the last gap is proof.
            rate = max(rate, (sends[-1].units - sends[-2].units) / gap)
        if self._bucket:
            rate = min(rate, self._bucket.rate)
        if trust < 10 and rejection.wait and not self._reported:
            rate = max(rate, cost / rejection.wait / 4)  # on so little evidence, go by the server's short wait
        if trust < 3 or self._reported:
            rate = max(rate, min(_SLOWEST * cost, self._reported / 10 or inf))
        return rate, min(max(trust, 1), _SURE)

    def _set(self, rate: float, trust: float, rejection: Rejection) -> None:
        margin = 1 + _JITTER * min(1, rejection.cost / rate)
        # A pause of one round trip leaves the provider's allowance enough to absorb the network's jitter.
        pause = min(rejection.now - rejection.sent.at, 0.25)
        self._bucket = Bucket(rate / margin, rejection.now, level=-rate * pause)
        self._measured, self._trust, self._set_at = rate / margin, trust, rejection.now
        self._since, self._held = 0, 0.0


class Pace:
    """The sending rate for one endpoint. Costs are given by unit: "requests" and "tokens"."""

    def __init__(self, now: float) -> None:
        self._restarts = self._credits = 0
        self._started = now
        self._ramp: Bucket | None = None
        self._chance = Chance()
        self._stalled_at, self._answers = -inf, 0  # when nothing was last being accepted, and the answers since
        self._start(now, pause=0)

    @property
    def limited(self) -> bool:
        """Whether the provider has objected."""
        return self._ramp is None or self._restarts > 0

    def delay(self, costs: Mapping[str, float], now: float) -> float:
        if self._ramp:
            return 0.0 if self._credits else self._ramp.delay(1, now)
        return max(limit.delay(costs[unit], now) for unit, limit in self._limits.items())

    def send(self, costs: Mapping[str, float], now: float) -> dict[str, Mark]:
        self._chance.sent()
        if self._ramp:
            self._ramp.rate += _RAMP_STEP
            if self._credits:
                self._credits -= 1
            else:
                self._ramp.level -= 1
        return {unit: limit.send(costs[unit], now) for unit, limit in self._limits.items()}

    def answered(self, sent: float) -> None:
        """An answer lets the next request go at once, so a quick server is not held to the ramp."""
        self._answers += 1
        if sent >= self._started:
            self._credits, self._restarts = min(self._credits + 1, 8), 0

    def throttled(self, rejections: Mapping[str, Rejection], unit: str, reported: Mapping[str, float]) -> None:
        """Learn from a 429, given in each unit, that was about `unit`."""
        rejection = rejections[unit]
        is_stale = rejection.sent.at < self._started
        is_news = not (is_stale or self._limits[unit].predates(rejection))
        by_chance = self._chance.explains(is_news)
        if is_stale:
            return
        if by_chance:
            for name, limit in self._limits.items():
                limit.refund(rejections[name].cost, by_chance=True)
            return
        self._ramp = None
        for name, per_minute in reported.items():
            self._limits[name].adopt(per_minute, rejections[name])
        measured = self._limits[unit].exceeded(rejection)
        for name, limit in self._limits.items():
            limit.refund(rejections[name].cost)
        is_explained = reported and rejection.wait  # a stated limit with a stated wait is no chance
        if not measured:
            self._stalled(rejections["requests"], blind=not reported)
        elif is_news and not is_explained and self._chance.is_found():
            self._start(rejection.now, pause=0)

    def _stalled(self, rejection: Rejection, *, blind: bool) -> None:
        """Nothing is being accepted, so wait and begin again. Stalls with an answer or two between are a low limit."""
        self._restarts, self._chance = self._restarts + 1, Chance()
        self._start(rejection.now, pause=min(0.05 * 1.5 ** min(self._restarts, 20), 3.0))
        if self._answers:
            if blind and self._answers <= 2 and self._stalled_at > rejection.now - 60:
                self._ramp = None
                self._limits["requests"].adopt(60 * self._answers / (rejection.now - self._stalled_at), rejection, 2)
            self._stalled_at, self._answers = rejection.now, 0

    def _start(self, now: float, pause: float) -> None:
        self._limits = {"requests": Limit(), "tokens": Limit()}
        self._ramp = Bucket(_RAMP_START, now, level=1 - pause * _RAMP_START, burst=0.002)
        self._credits, self._started = 0, now
