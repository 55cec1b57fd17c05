"""Lowering a stream's frame rate while the machine cannot keep up, and raising it again when it can."""

import math

# The rate is lowered when frames have waited longer than this at two checks in a row, and are not catching up. At twice
# this they are dropped. Lower takes a passing burst of work for overload.
OVERLOAD_LAG_SECONDS = 2.0
CHECK_SECONDS = 2.0
# The rate is raised once no frame has waited this long for a while. Higher raises it while the machine is still short.
CALM_LAG_SECONDS = 1.5
# The first and the longest such while. It doubles whenever the higher rate proves too much, so that the rate settles.
FIRST_CALM_SECONDS, LONGEST_CALM_SECONDS = 5.0, 160.0
LEAST_FPS = 1.0  # With fewer frames, a walk could pass unseen. So beyond this frames are dropped, and that is a gap.


class RateControl:
    """One camera's rate: its full one, or a half, a third, a fifth and so on.

    Every camera's is told the same lag at the same times, so all move together.
    """

    def __init__(self, full_fps: float) -> None:
        self.full_fps, self._divisor = full_fps, 1
        self._checked, self._last_lag = -math.inf, 0.0
        self._calm_since, self._calm_needed, self._raised = 0.0, FIRST_CALM_SECONDS, -math.inf

    @property
    def fps(self) -> float:
        return max(self.full_fps / self._divisor, min(self.full_fps, LEAST_FPS))

    def update(self, lag: float, now: float) -> None:
        """`lag` is for how many seconds the cameras' frames now wait to be scanned."""
        if lag > CALM_LAG_SECONDS:
            self._calm_since = now
        if self._divisor > 1 and now - self._calm_since >= self._calm_needed:
            self._divisor, self._calm_since, self._raised = int(self._divisor / 1.5), now, now
        if now - self._checked < CHECK_SECONDS:
            return
        is_overloaded = min(lag, self._last_lag) > OVERLOAD_LAG_SECONDS and lag > self._last_lag - 0.2
        self._checked, self._last_lag = now, lag
        if is_overloaded and self.fps > LEAST_FPS:
            is_relapse = now - self._raised < LONGEST_CALM_SECONDS
            self._calm_needed = min(2 * self._calm_needed, LONGEST_CALM_SECONDS) if is_relapse else FIRST_CALM_SECONDS
            self._divisor, self._last_lag = math.ceil(1.5 * self._divisor), 0.0  # The new rate gets time to tell.
