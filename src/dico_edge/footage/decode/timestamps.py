"""Turning a recorder's timestamps into seconds from the first frame."""

from dico_edge.footage.frames import Gap

# A shorter pause between frames is jitter, since nobody crosses a view in it. Lower reports gaps in sound recordings.
GAP_SECONDS = 0.75
# A timestamp that goes back by more than this means that the recorder's clock was reset.
RESET_SECONDS = 0.5


class Timeline:
    """Gives each decoded frame a time that never goes backwards, and records the gaps between frames."""

    def __init__(self, interval: float) -> None:
        self.interval = interval  # Between the last two frames.
        self.origin: float | None = None
        self.time: float | None = None
        self.resets = 0
        self._gaps: list[Gap] = []

    @property
    def end(self) -> float:
        return 0.0 if self.time is None else self.time + self.interval

    def place(self, stamp: float | None, after_damage: bool = False) -> float:
        """The next frame's time. A frame with no timestamp follows the last one."""
        if stamp is None:
            time = self.end
        else:
            if self.origin is None:
                self.origin = stamp - self.end
            elif self.time is not None and stamp - self.origin < self.time - RESET_SECONDS:
                self.origin = stamp - self.end
                self.resets += 1
            time = stamp - self.origin
        if self.time is not None:
            step = time - self.time
            if after_damage or step > max(GAP_SECONDS, 3 * self.interval):
                cause = "damaged" if after_damage else "not recorded"
                self._gaps.append(Gap(round(min(self.end, time), 3), round(time, 3), cause))
                self.interval = min(step, 2 * self.interval) or self.interval  # The rate may really have fallen.
            elif step > 0:
                self.interval = step
            time = max(time, self.time)
        self.time = time
        return time

    def take_gaps(self) -> list[Gap]:
        gaps, self._gaps = self._gaps, []
        return gaps
