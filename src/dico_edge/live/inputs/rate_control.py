"""Lowering a stream's frame rate while the machine cannot keep up, and raising it again when it can."""

import math

# The rate is lowered when frames have waited longer than this at two checks in a row, and are not catching up. At twice
# this they are dropped. Lower takes a passing burst of work for overload.
OVERLOAD_LAG_SECONDS = 2.0
CHECK_SECONDS = 2.0
LEAST_GAIN_SECONDS = 0.2  # By which the lag must fall between checks to count as catching up.
# The rate is raised once no frame has waited this long for a while. Higher raises it while the machine is still short.
CALM_LAG_SECONDS = 1.5
# The first and the longest such while. It doubles whenever the higher rate proves too much, so that the rate settles.
FIRST_CALM_SECONDS, LONGEST_CALM_SECONDS = 5.0, 160.0


class RateControl:
    """One camera's rate. Each step down takes off a third, to a whole number: 3, 2, 1, or 10, 6, 4, 2, 1.

    Every camera's is told the same lag at the same times, so all move together. None goes below one frame a second,
    since a walk could then pass unseen. What is still too much is dropped, and is a gap.
    """

    def __init__(self, full_fps: float) -> None:
        self.full_fps, self._rates = full_fps, [full_fps]  # Each rate so far. The last is in force.
        self._checked, self._last_lag = -math.inf, 0.0
        self._calm_since, self._calm_needed, self._raised = 0.0, FIRST_CALM_SECONDS, -math.inf

    @property
    def fps(self) -> float:
        return self._rates[-1]

    def update(self, lag: float, now: float) -> None:
        """`lag` is for how many seconds the cameras' frames now wait to be scanned."""
        if lag > CALM_LAG_SECONDS:
            self._calm_since = now
        if len(self._rates) > 1 and now - self._calm_since >= self._calm_needed:
            self._rates, self._calm_since, self._raised = self._rates[:-1], now, now
        if now - self._checked < CHECK_SECONDS:
            return
        is_overloaded = min(lag, self._last_lag) > OVERLOAD_LAG_SECONDS and lag > self._last_lag - LEAST_GAIN_SECONDS
        self._checked, self._last_lag = now, lag
        if is_overloaded and self.fps > 1:
            is_relapse = now - self._raised < LONGEST_CALM_SECONDS
            self._calm_needed = min(2 * self._calm_needed, LONGEST_CALM_SECONDS) if is_relapse else FIRST_CALM_SECONDS
            self._rates = [*self._rates, max(1.0, self.fps // 1.5)]
