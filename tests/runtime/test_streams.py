import http.server
import io
import itertools
import logging
import re
import signal
import statistics
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import av
import numpy as np
import pytest
from PIL import Image

from benchmarks.cameras import PASSWORD, USER, Camera, RtspCamera, SlowDetector, number_of
from benchmarks.memory import resident_mb, write_changing_video
from edgedet import Detector, EdgedetError
from edgedet.demo.scenes import draw_scene
from edgedet.runtime import video
from edgedet.runtime.addresses import Address
from edgedet.runtime.boxes import box_iou
from edgedet.runtime.live import Newest
from edgedet.runtime.masks import Masks
from edgedet.runtime.video_writer import VideoWriter
from tests.conftest import ROOT, program
from tests.videos import read_video, write_video


@pytest.fixture(scope="module")
def detector(signs_files):
    return Detector(signs_files["tflite", "int8"], threads=2)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "12:30 clip.mp4", 40, movflags="faststart")


@pytest.fixture
def rtsp(tmp_path):
    with RtspCamera(draw_scene(1).image, tmp_path, program("mediamtx")) as camera:
        yield camera


def eventually(condition):
    deadline = time.monotonic() + 15
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def served(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("edgedet")]


def test_a_file_loses_no_frame_and_keeps_its_order(detector, clip, monkeypatch):
    monkeypatch.chdir(clip.parent)
    with detector.stream(clip.name, 0.1, color="bgr") as stream:
        results = list(stream)
    assert [number_of(result.image) for result in results] == [r.index for r in results] == list(range(40))
    assert [result.time for result in results] == pytest.approx(np.arange(40) / 30)
    assert (stream.live, stream.frames, stream.dropped, stream.rate) == (False, 40, 0, 30)
    for result, reference in zip(results, read_video(clip)):
        assert np.abs(result.image.astype(int) - reference).mean() < 2
        assert len(result.detections) and result.detections.to_dict() == detector(result.image, 0.1).to_dict()


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mkv", "h264"), ("a.ts", "h264"), ("a.h264", "h264"), ("a.avi", "mpeg4")]
)
def test_other_containers(detector, tmp_path, name, codec):
    results = list(detector.stream(write_video(tmp_path / name, 14, codec=codec)))
    assert [number_of(result.image) for result in results] == list(range(14))
    assert results[0].time == 0 and (np.diff([result.time for result in results]) > 0).all()


def test_a_title_that_is_not_utf8_does_no_harm(detector, clip, tmp_path):
    content = clip.read_bytes()
    assert b"VideoHandler" in content
    (tmp_path / "a.mp4").write_bytes(content.replace(b"VideoHandler", "VidéoHandler".encode("latin-1")))
    assert len(list(detector.stream(tmp_path / "a.mp4"))) == 40


@pytest.mark.parametrize("turn", [90, 180, -90])
def test_a_phones_video_is_turned_as_opencv_turns_it(detector, tmp_path, turn):
    path = write_video(tmp_path / "phone.mov", 2, turn=turn)
    for result, reference in zip(detector.stream(path), references := read_video(path)):
        assert result.image.shape == ((360, 640, 3) if turn == 180 else (640, 360, 3))
        assert np.abs(result.image.astype(int) - reference).mean() < 2
    assert len(references) == 2


@pytest.mark.parametrize("turn", [0, 90, 180, -90])
def test_a_mirrored_video_is_mirrored_after_its_turn(detector, tmp_path, turn):
    (plain,) = detector.stream(write_video(tmp_path / "plain.mp4", 1, turn=turn))
    (mirrored,) = detector.stream(write_video(tmp_path / "mirrored.mp4", 1, turn=turn, mirror=True))
    assert np.array_equal(mirrored.image, plain.image[:, ::-1])


@pytest.mark.parametrize("size", [(540, 960), (720, 1280), (702, 1110)])
@pytest.mark.parametrize("turn", [0, 90])
def test_a_large_frame_scaled_by_ffmpeg_gives_the_same_boxes(detector, tmp_path, size, turn):
    scene = draw_scene(1, size).image
    with av.open(str(tmp_path / "large.mp4"), "w") as container:
        stream = container.add_stream("h264", rate=30, options={"crf": "10"})
        stored = np.rot90(scene, -turn // 90).copy()
        stream.codec_context.height, stream.codec_context.width = stored.shape[:2]
        stream.set_display_rotation(turn)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(stored)), *stream.encode(None)])
    (result,) = detector.stream(tmp_path / "large.mp4", 0.5)
    found, expected = result.detections, detector(result.image, 0.5)
    assert result.image.shape == scene.shape and sorted(found.labels) == sorted(expected.labels) != []
    assert box_iou(found.boxes, expected.boxes).max(axis=1).min() > 0.9


def test_a_file_cut_short_gives_its_frames_and_then_an_error(detector, clip, tmp_path):
    with av.open(str(clip)) as container:
        starts = [packet.pos for packet in container.demux() if packet.size]
    for length in (starts[12], starts[12] + 100):
        (tmp_path / "cut.mp4").write_bytes(clip.read_bytes()[:length])
        numbers = []
        with pytest.raises(EdgedetError, match="cut short"):
            numbers.extend(number_of(result.image) for result in detector.stream(tmp_path / "cut.mp4"))
        assert numbers == list(range(12))


def test_what_is_no_video_is_refused_at_once(detector, tmp_path):
    (tmp_path / "text.mp4").write_text("no video")
    with av.open(str(tmp_path / "sound.mkv"), "w") as container:
        stream = container.add_stream("pcm_s16le", rate=8000, layout="mono")
        sound = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), layout="mono")
        sound.sample_rate = 8000
        container.mux(stream.encode(sound))
    for source, message in [
        (tmp_path / "text.mp4", "Check that it plays"),
        (tmp_path / "absent.mp4", "No such file"),
        (tmp_path / "sound.mkv", "no video"),
        (9999, "/dev/video9999.*plugged in"),
        (draw_scene(0).image, "several images"),
        (1.5, "float"),
    ]:
        with pytest.raises(EdgedetError, match=message):
            detector.stream(source)


def test_a_recording_over_http_is_not_live(detector, clip):
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=clip.parent)
    with served(handler) as url:
        stream = detector.stream(f"{url}/12:30%20clip.mp4")
        assert not stream.live and [number_of(result.image) for result in stream] == list(range(40))


def test_mjpeg_over_http_is_live_and_reconnects(detector):
    camera = Camera(draw_scene(1).image)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(ConnectionError):
                for image in itertools.islice(camera, 20):
                    Image.fromarray(image).save(jpeg := io.BytesIO(), "JPEG")
                    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % jpeg.tell()
                    self.wfile.write(head + jpeg.getvalue() + b"\r\n")

    with served(Handler) as url, detector.stream(f"{url}/video.cgi") as stream:
        result = next(result for result in stream if number_of(result.image) >= 20)
    assert stream.live and stream.reconnects and len(result.detections)


def test_an_iterator_of_opencvs_frames(detector):
    frames = [draw_scene(seed).image for seed in range(6)]
    results = list(detector.stream((frame[..., ::-1] for frame in frames), color="bgr"))
    assert [r.detections.to_dict() for r in results] == [detector(frame).to_dict() for frame in frames]
    assert results[0].draw() == detector(frames[0]).draw(frames[0])


def test_a_live_result_is_of_the_newest_frame_and_drops_are_counted(detector):
    """The camera is stepped by hand, so that no clock decides."""
    allowed, frame, asked = threading.Semaphore(0), draw_scene(0).image, []

    def camera():
        for number in range(11):
            asked.append(number)
            allowed.acquire()
            yield frame

    with detector.stream(camera(), live=True) as stream:
        for burst, newest in [(1, 0), (5, 5), (4, 9)]:
            allowed.release(burst)
            eventually(lambda newest=newest: asked[-1] > newest)
            assert next(stream).index == newest
        allowed.release()
        assert [result.index for result in stream] == [10] and (stream.frames, stream.dropped) == (4, 7)


def test_packets_that_wait_are_dropped_only_for_a_key_frame():
    drawn = threading.Event()

    def packets():
        yield from "KppKpp"
        drawn.set()

    newest = Newest(enumerate(packets()), lambda item: item[1] == "K")
    assert drawn.wait(10) and [number for number, _ in newest] == [3, 4, 5]


def test_a_live_iterators_error_reaches_the_caller(detector):
    with pytest.raises(ZeroDivisionError):
        list(detector.stream((1 / 0 for _ in "x"), live=True))


def test_a_file_plays_live_at_its_own_pace(signs_files, clip):
    started = time.monotonic()
    stream = SlowDetector(signs_files["tflite", "int8"]).stream(clip, live=True)
    numbers = [number_of(result.image) for result in stream]
    assert time.monotonic() - started > 39 / 30 and numbers == sorted(set(numbers)) and numbers[-1] == 39
    assert stream.dropped == 40 - len(numbers) > 10


@pytest.mark.parametrize("live", [False, True])
def test_a_stream_that_is_dropped_ends_its_threads(detector, live):
    for _ in detector.stream(Camera(draw_scene(0).image), live=live):
        assert our_threads()
        break
    eventually(lambda: not our_threads())


def test_rtsp_does_not_fall_behind_a_slow_detector(signs_files, rtsp):
    with SlowDetector(signs_files["tflite", "int8"]).stream(rtsp.url) as stream:
        # Frames that the camera took since: without dropping, this would grow by two a result.
        behind = [len(rtsp.taken_at) - number_of(result.image) for result in itertools.islice(stream, 20)]
    assert stream.live and stream.dropped >= 20 and statistics.median(behind[10:]) < 15
    eventually(lambda: not our_threads())


def test_rtsp_reconnects_after_a_restart_and_a_freeze(detector, rtsp, caplog, monkeypatch):
    monkeypatch.setattr(video, "TIMEOUT_SECONDS", 3)
    with caplog.at_level(logging.WARNING), detector.stream(rtsp.url) as stream:

        def next_after(reconnects):
            eventually(lambda: stream.reconnects == reconnects)
            next(stream)
            return next(stream)

        first = next_after(0)
        rtsp.stop()
        time.sleep(0.5)
        rtsp.start()
        second = next_after(1)
        rtsp.server.send_signal(signal.SIGSTOP)
        eventually(lambda: "no answer" in caplog.text)
        rtsp.server.send_signal(signal.SIGCONT)
        third = next_after(2)
    assert first.index < second.index < third.index
    assert number_of(first.image) < number_of(second.image) < number_of(third.image)
    assert len(first.detections) == len(third.detections) > 0
    assert caplog.text.count("is back") == 2 and PASSWORD not in caplog.text + repr(vars(stream))


def test_rtsp_errors_hold_no_password(detector, rtsp):
    with pytest.raises(EdgedetError, match="Unauthorized") as refused:
        detector.stream(rtsp.url.replace(USER, "stranger"))
    with detector.stream(rtsp.url, reconnect=0.3) as stream, pytest.raises(
        EdgedetError, match="Lost"
    ) as lost:
        next(stream)
        rtsp.server.kill()
        list(stream)
    for error in (refused, lost):
        assert PASSWORD not in "".join(traceback.format_exception(error.value)) and rtsp.host in str(
            error.value
        )


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("rtsp://me:secret@cam:554/main", "rtsp://cam:554"),
        ("rtsp://me:se@cret@[::1]/main", "rtsp://[::1]"),
        ("rtsp://me:12/cr#et@cam/main", "rtsp://..."),
        ("rtsp://me:secret/main", "rtsp://..."),
        (" RTSP:/me:secret@cam", "RTSP://cam"),
        ("rtsp://cam/user=me_password=secret_channel=1.sdp", "rtsp://cam"),
        ("http://cam/video.cgi?pwd=se@cret", "http://..."),
        ("https://store/secret/day-1.mp4?token=secret", "https://store/.../day-1.mp4"),
    ],
)
def test_a_urls_name_holds_no_secret(url, name):
    assert Address.parse(url).name == name and "cret" not in repr(Address.parse(url))


def test_memory_stays_flat_over_a_video_of_changing_size(signs_files, tmp_path):
    changing = write_changing_video(tmp_path / "changing.mjpeg", 600)
    assert len({frame.shape for frame in video.sample_frames(changing, 9)}) == 9
    early, late = resident_mb(signs_files["tflite", "int8"], changing, 600)
    assert late - early < 20


def test_the_writer_keeps_times_and_takes_odd_and_changing_sizes(tmp_path):
    times, colour = [100, 100.5, 100.5, 102], (200, 40, 90)
    with VideoWriter(tmp_path / "out.mp4") as writer:
        for seconds, size in zip(times, [(721, 1281), (721, 1281), (50, 70), (721, 1281)]):
            writer.write(np.full((*size, 3), colour, np.uint8), seconds)
        assert not (tmp_path / "out.mp4").exists()
    with av.open(str(tmp_path / "out.mp4")) as container:
        assert [frame.time for frame in container.decode()] == pytest.approx([0, 0.5, 0.5, 2], abs=1e-3)
    frames = np.array(read_video(tmp_path / "out.mp4"))
    assert frames.shape == (4, 722, 1282, 3) and np.abs(frames.mean(axis=(1, 2)) - colour).max() < 5


def test_the_documented_way_to_supervision_tracks_and_counts(detector, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/streams.md").read_text(), re.DOTALL)
    (code,) = (block for block in blocks if "supervision" in block)
    monkeypatch.chdir(tmp_path)
    with VideoWriter("street.mp4") as street:
        for step in range(8):
            street.write(np.roll(draw_scene(1).image, step, axis=1), step / 30)
    exec(code, names := {"detector": detector})
    found, tracked = names["frame"].detections, names["tracked"]
    assert sorted(zip(tracked.xyxy.tolist(), tracked["class_name"])) == sorted(
        zip(found.boxes.tolist(), found.labels)
    )
    assert len(set(tracked.tracker_id) - {-1}) == names["zone"].current_count == len(found) > 0

    pixels = np.random.default_rng(0).random((len(found), 360, 640)) > 0.5
    masked = names["to_supervision"](replace(found, masks=Masks.from_images(pixels, (360, 640))))
    assert np.array_equal(masked.mask, pixels) and len(names["to_supervision"](found[:0])) == 0
