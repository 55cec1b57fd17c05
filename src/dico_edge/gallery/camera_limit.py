"""The one rule for which cameras a user may see. `Gallery.limited_to` applies it to all that is stored."""

from collections.abc import Iterable
from dataclasses import dataclass

LOCAL_SITE = "local"  # What a server calls its own galleries, beside other sites.
WHOLE_SITE = "*"


def qualified(site: str, camera: str) -> str:
    return f"{site}/{camera}"


@dataclass(frozen=True)
class CameraLimit:
    """Each name is a camera of this site, or SITE/CAMERA, or SITE/* for all of a site's. None is no limit."""

    names: frozenset[str] | None = None

    def cameras_at(self, site: str = LOCAL_SITE) -> frozenset[str] | None:
        """By the names that the site itself gives them. None is all of them."""
        if self.names is None or qualified(site, WHOLE_SITE) in self.names:
            return None
        prefix = qualified(site, "")
        named = [name for name in self.names if site == LOCAL_SITE or name.startswith(prefix)]
        return frozenset(name.removeprefix(prefix) for name in named)

    def allows(self, camera: str, site: str = LOCAL_SITE) -> bool:
        return (cameras := self.cameras_at(site)) is None or camera in cameras

    def narrowed_to(self, cameras: Iterable[str]) -> "CameraLimit":
        """Only those of some cameras of this site that it allows already."""
        return CameraLimit(frozenset(qualified(LOCAL_SITE, camera) for camera in cameras if self.allows(camera)))


NO_LIMIT = CameraLimit()
