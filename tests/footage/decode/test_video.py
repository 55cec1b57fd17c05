"""What has changed between PyAV's releases. scripts/test-install runs these on the oldest and the newest."""

import struct
import subprocess
from contextlib import closing

import av
import numpy as np
import pytest

from dico_edge.footage.decode.video import FrameConverter, Video
from dico_edge.imaging.pictures import Unreadable
from dico_edge.runtime import machine
from tests.support import drawn, needs


@pytest.mark.parametrize(("matrix", "levels"), [("bt709", "tv"), ("bt709", "pc"), ("smpte170m", "pc")])
def test_red_stays_red_in_each_colour_matrix_and_range(tmp_path, matrix, levels):
    filters = f"format=rgb24,scale=out_range={levels}:out_color_matrix={matrix},format=yuv420p10le"
    command = [needs.program("ffmpeg"), "-v", "error", "-f", "lavfi", "-i", "color=0xC82828:s=64x64:d=0.2"]
    subprocess.run([*command, "-vf", filters, "-color_range", levels, "-colorspace", matrix, "red.mp4"], check=True)
    with closing(Video(tmp_path / "red.mp4")) as video:
        _, frame = next(video.decode())
        assert FrameConverter(1)(frame)[32, 32].tolist() == pytest.approx([0xC8, 0x28, 0x28], abs=4)


def test_tags_that_are_not_utf_8_stop_nothing(tmp_path, index):
    path = drawn.write_video(
        tmp_path / "gate.flv", 5, drawn.THREE_WALKS, metadata={"creation_time": "MARK", "a": "MARK"}
    )
    path.write_bytes(path.read_bytes().replace(b"MARK", "大门".encode("gbk")))
    with closing(Video(drawn.backdate(path))) as video:
        assert video.embedded.time is None
    assert index(path).sightings == 1


def test_video_that_the_device_does_not_take_is_read_in_software_with_one_warning(tmp_path, index):
    with av.open(str(tmp_path / "gate.avi"), "w") as container:
        stream = container.add_stream("huffyuv", rate=5)  # No GPU decodes it.
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = 240, 320, "rgb24"
        for time in np.arange(0, 5, 0.2):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(drawn.scene(drawn.THREE_WALKS, time), "rgb24")))
        container.mux(stream.encode())
    (result,) = index(drawn.backdate(tmp_path / "gate.avi"), hardware_decode="cuda").files
    (warning,) = [warning for warning in result.warnings if "software" in warning]
    is_old = int(av.__version__.partition(".")[0]) < 18
    assert result.sightings == 1 and ("needs PyAV 18" if is_old else "does not take this huffyuv") in warning


def test_an_unknown_device_is_named_rather_than_swapped_for_another(tmp_path):
    with pytest.raises(Unreadable, match=r"cannot decode on 'cdua': its devices are .*cuda"):
        Video(drawn.write_video(tmp_path / "gate.mp4", 1, []), hardware="cdua")


@pytest.mark.skipif(machine.has_nvidia_gpu(), reason="It needs a machine with no GPU")
def test_decoding_on_a_gpu_that_is_not_there_is_never_silent(tmp_path):
    try:
        with closing(Video(drawn.write_video(tmp_path / "gate.mp4", 1, []), hardware="cuda")) as video:
            said = " ".join(video.warnings)
    except Unreadable as error:
        said = str(error)
    assert said.startswith(("hardware decoding with cuda did not start", "decoded in software: cuda needs PyAV 18"))


@pytest.mark.parametrize(("head", "encoder", "name"), [(b"HXVS", "libx264", "a.264"), (b"HXVT", "libx265", "a.265")])
def test_a_cameras_own_hx_file_has_its_true_times_or_is_named(tmp_path, head, encoder, name):
    codec = av.CodecContext.create(encoder, "w")
    codec.width, codec.height, codec.pix_fmt, codec.framerate = 64, 64, "yuv420p", 25
    codec.options = {"preset": "ultrafast", "tune": "zerolatency", "x265-params": "log-level=none:pools=none"}
    frames = [av.VideoFrame.from_ndarray(drawn.backdrop(64, 64), "rgb24") for _ in range(6)]
    packets = [bytes(packet) for frame in (*frames, None) for packet in codec.encode(frame)]
    units = (
        struct.pack("<4sIII", b"HXVF", len(it), 9000 + 200 * at, 2 - (not at)) + it for at, it in enumerate(packets)
    )
    (tmp_path / name).write_bytes(struct.pack("<4sIII", head, 64, 64, 0) + b"".join(units))
    if "hxvs" not in av.formats_available:
        with pytest.raises(Unreadable, match=f"{head.decode()} file, which needs PyAV 17.1"):
            Video(tmp_path / name)
        return
    with closing(Video(tmp_path / name)) as video:
        assert [time for time, _ in video.decode()] == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 1])
