import pytest

from dico_edge import UsageError
from dico_edge.footage.decode.addresses import GstPipeline, camera_name, check_address, redacted


@pytest.mark.parametrize(
    ("typed", "given"),
    [
        ("RTSP://admin:hunter2@cam:554/live?channel=1", "rtsp://admin:hunter2@cam:554/live?channel=1"),
        ("rtsp://admin:hun#ter2@cam/live", "rtsp://admin:hun%23ter2@cam/live"),
        ("rtsp://admin:123#ter2@cam/live", "rtsp://admin:123%23ter2@cam/live"),
        ("rtsp://admin:hun@ter2@cam/live", "rtsp://admin:hun%40ter2@cam/live"),
        ("rtsp://admin:hun/ter2@cam/live", "rtsp://admin:hun%2Fter2@cam/live"),
        ("rtsp://admin:hun?ter2@10.0.0.1", "rtsp://admin:hun%3Fter2@10.0.0.1"),
        ("rtsp://admin:hun[ter]2 é@[fe80::1]:554/a", "rtsp://admin:hun%5Bter%5D2%20%C3%A9@[fe80::1]:554/a"),
        ("rtsp://admin:hun%23ter2@cam/live", "rtsp://admin:hun%23ter2@cam/live"),
        ("rtsp://10.0.0.1:554/live@1", "rtsp://10.0.0.1:554/live@1"),
        ("http://cam:80/flv?user=a&password=hun@ter#2", "http://cam:80/flv?user=a&password=hun@ter%232"),
        ("http://cam?password=hun@ter2", "http://cam/?password=hun@ter2"),
        ("rtmp://cam/bcs/main.bcs?password=hunter2!", "rtmp://cam/bcs/main.bcs?password=hunter2!"),
        ("/dev/video0", "v4l2:///dev/video0"),
    ],
)
def test_a_password_is_encoded_once_and_shown_nowhere(typed, given):
    assert check_address(typed) == check_address(given) == given
    assert "ter" not in redacted(given) + camera_name(given)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("rtsp://", "no host"),
        ("rtsp:///live", "no host"),
        ("rtsp://admin:hunter2@", "no host"),
        ("rtsp://admin:hunter2@:554/live", "no host"),
        ("rtsp://cam:99999/a", "from 1 to 65535"),
        ("rtsp://cam:0/a", "from 1 to 65535"),
        ("rtsp://[::1", "malformed"),
        ("rtsp://admin:hunter2/live", "malformed"),
        ("rtsp://my camera/live", "malformed"),
        ("rtsp://10.0..1/live", "malformed"),
        ("rtsp://192.168.1.640/live", "neither a name nor an IP address"),
        ("rtsp://" + "a" * 70, "neither a name nor an IP address"),
        ("rtsp://admin:123/hunter2@cam/live", "%2F"),
        ("rtsp://admin:p@ss.word/hunter2@cam/live", "%2F"),
        ("rtsp://cam/live\r\nhunter2", "line break"),
        ("file:///etc/hostname", "not an RTSP, RTMP or HTTP stream"),
        ("gstreamer://videotestsrc", "not an RTSP, RTMP or HTTP stream"),
        ("v4l2:///etc/hostname", "like /dev/video0"),
        ("/dev/video0?size=big", "video_size, framerate, input_format"),
    ],
)
def test_what_cannot_be_an_address_is_refused_without_repeating_it(typed, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        check_address(typed)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "text", ["", "! videoflip", "videotestsrc !", "a ! ! b", "--help", "videotestsrc ! appsink a=1"]
)
def test_what_cannot_be_a_pipeline_is_refused(text):
    with pytest.raises(UsageError, match="pipeline"):
        GstPipeline(tuple(text.split()))
