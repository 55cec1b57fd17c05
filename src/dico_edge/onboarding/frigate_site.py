"""Planning a site from Frigate's configuration: either to watch its streams, or to take its events."""

from dataclasses import replace

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.config.frigate import FrigateServer
from dico_edge.live.inputs.frigate.client import FrigateCameraConfig, FrigateClient, FrigateLoginRefused
from dico_edge.onboarding.frigate_areas import add_areas
from dico_edge.onboarding.frigate_file import FrigateFile, FrigateFileCamera
from dico_edge.onboarding.plan import CameraAddress, Login, PlannedCamera, PlannedFrigate, SitePlan, filled
from dico_edge.onboarding.trials import CameraTrials


def plan_streams(plan: SitePlan, file: FrigateFile, trials: CameraTrials) -> None:
    """Watch the streams that Frigate reads. Each gets the login that the file gives it, and no other."""
    for camera in file.cameras():
        try:
            streams = file.streams_of(camera)
        except UsageError as error:
            _add(plan, PlannedCamera(camera.name, fault=str(error)), camera, None)
            continue
        planned = trials.of_streams(camera.name, streams, may_ask=False)
        tried = [each for each in (planned.main, planned.sub) if each and each.width]
        detected = [(each.width, each.height) for each in tried if each.address == streams[0]]
        _add(plan, planned, camera, next(iter(detected), None))


def plan_events(plan: SitePlan, file: FrigateFile, api: CameraAddress, trials: CameraTrials) -> None:
    """Take the person events of the Frigate whose API is at `api`. No camera is connected to."""

    def cameras_with(login: Login | None) -> dict[str, FrigateCameraConfig]:
        user, password = (filled(login.user), filled(login.password)) if login else (None, None)
        return FrigateClient(FrigateServer(filled(api.url), user, password, plan.trust)).cameras()

    try:
        try:
            running = cameras_with(api.login)
        except FrigateLoginRefused:
            if api.login or (login := trials.login_for(api.shown())) is None:
                raise
            api = replace(api, login=login)
            running = cameras_with(login)
    except DicoError as error:
        raise type(error)(f"{api.shown()}: {error.cause}", "Nothing was written.") from None
    plan.frigate = PlannedFrigate(api.url, api.login, file.topic, file.broker())
    for camera in file.cameras():
        config = running.get(camera.name)
        fault = config.fault if config else "the Frigate that is running has no camera of that name"
        size = (config.detect.width, config.detect.height) if config else None
        _add(plan, PlannedCamera(camera.name, name_in_frigate=camera.name, fault=fault), camera, size)


def _add(plan: SitePlan, planned: PlannedCamera, camera: FrigateFileCamera, size: tuple[int, int] | None) -> None:
    try:
        add_areas(planned, camera, size)
    except UsageError as error:
        planned.fault = planned.fault or str(error)
        planned.notes.append("Frigate's masks could not be read, so this table has none.")
    plan.add(planned)
