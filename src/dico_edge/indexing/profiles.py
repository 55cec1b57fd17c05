"""Which camera's settings a file is read with."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dico_edge.footage.metadata.discovery import FoundFile
from dico_edge.footage.metadata.labels import Labeller
from dico_edge.imaging.boxes import Outline
from dico_edge.indexing.options import IndexOptions


@dataclass(frozen=True)
class Profile:
    options: IndexOptions
    labeller: Labeller

    @staticmethod
    def of(options: IndexOptions) -> "Profile":
        return Profile(options, options.labeller())


@dataclass(frozen=True)
class Profiles:
    """The cameras that have settings of their own: by their folder, or by the name that a file's path gives."""

    by_folder: Mapping[Path, Profile] = field(default_factory=dict)
    by_camera: Mapping[str, Profile] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Profile]:
        yield from (*self.by_folder.values(), *self.by_camera.values())

    def with_masks(self, camera: str, masks: Sequence[Outline], otherwise: Profile) -> "Profiles":
        """These profiles, with other masks for one camera. If it has no profile yet, it gets `otherwise`."""

        def masked(profile: Profile) -> Profile:
            return replace(profile, options=replace(profile.options, masks=tuple(masks)))

        return Profiles(
            {path: masked(each) if each.options.camera == camera else each for path, each in self.by_folder.items()},
            {**self.by_camera, camera: masked(self.by_camera.get(camera, otherwise))},
        )

    def of(self, item: FoundFile, otherwise: Profile) -> Profile:
        for spelled in (os.path.abspath, os.path.realpath) if self.by_folder else ():
            folders = {Path(spelled(folder)): profile for folder, profile in self.by_folder.items()}
            path = Path(spelled(item.path))
            if nearest := next((each for each in (path, *path.parents) if each in folders), None):
                return folders[nearest]
        if not self.by_camera:
            return otherwise
        return self.by_camera.get(otherwise.labeller.labels(item, None, is_video=True).camera, otherwise)
