"""Videos of street scenes, whose frames show their numbers."""

import av
import numpy as np

from benchmarks.cameras import numbered
from edgedet.demo.scenes import draw_scene


def write_video(path, count, *, codec="h264", turn=0, mirror=False, **muxing):
    scenes = [draw_scene(seed).image for seed in range(min(count, 3))]
    with av.open(str(path.absolute()), "w", container_options=muxing) as container:
        stream = container.add_stream(codec, rate=30, options={"preset": "superfast", "g": "12"})
        stream.codec_context.height, stream.codec_context.width = scenes[0].shape[:2]
        stream.set_display_rotation(turn, hflip=mirror)
        for number in range(count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(numbered(scenes[number % 3], number))))
        container.mux(stream.encode(None))
    return path


def read_video(path):
    """By OpenCV, which shares no code with edgedet's reader, and turns a phone's video by itself."""
    import cv2

    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(np.ascontiguousarray(frame[..., ::-1]))
    return frames
