"""Videos whose frame i shows i in black and white blocks, so that a wrong frame cannot pass for the right one."""

import cProfile
from contextlib import contextmanager
from fractions import Fraction

import av
import numpy as np

BITS = 20  # 4 rows of 5 blocks


def picture(number, height=48, width=80):
    blocks = (number >> np.arange(BITS) & 1).reshape(4, 5).astype(np.uint8) * 255
    grey = blocks[np.arange(height) * 4 // height][:, np.arange(width) * 5 // width]
    return np.repeat(grey[..., None], 3, -1)


def numbers(frames):
    """The numbers shown by `[..., 3, H, W]`, in uint8 or normalised, as nested lists."""
    frames = np.asarray(frames)
    height, width = frames.shape[-2:]
    centres = frames[..., 1, :, :][..., (np.arange(4) * 2 + 1) * height // 8, :][
        ..., (np.arange(5) * 2 + 1) * width // 10
    ]
    bits = centres > (127 if frames.dtype == np.uint8 else 0)
    return (bits.reshape(*bits.shape[:-2], BITS) @ (1 << np.arange(BITS))).tolist()


def write(path, pictures, codec="libx264", *, fps=25, times=None, options=None, container=None, prepare=None, **stream):
    """Encode RGB pictures. `times` are in milliseconds; `prepare(file, stream)` may set more before the first one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w", options=container) as file:
        video = file.add_stream(codec, rate=fps, options=options)
        video.cctx.height, video.cctx.width = pictures[0].shape[:2]
        video.cctx.thread_count = 1
        if times is not None:
            video.cctx.time_base = Fraction(1, 1000)
        for name, value in stream.items():
            setattr(video.cctx, name, value)
        if prepare:
            prepare(file, video)
        for index, rgb in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24").reformat(
                format=video.cctx.pix_fmt,
                dst_color_range=stream.get("color_range"),
                dst_colorspace="itu709" if stream.get("colorspace") == 1 else None,
                threads=1,
            )
            frame.pts = index if times is None else times[index]
            file.mux(video.encode(frame))
        file.mux(video.encode())
    return path


def numbered(path, frames=40, first=0, codec="libx264", height=48, width=80, **settings):
    if codec == "libx264":
        settings.setdefault(
            "options", {"x264-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0", "preset": "veryfast"}
        )
    return write(path, [picture(first + i, height, width) for i in range(frames)], codec, **settings)


def remux(sources, path, keep=lambda number: True, repeat=1, restamp=None):
    """Join the packets of 25 fps files, `repeat` times over, without encoding them again."""
    with av.open(str(path), "w") as out:
        stream, shown = None, 0
        for source in sources:
            with av.open(str(source)) as file:
                template = file.streams.video[0]
                stream = stream or out.add_stream_from_template(template)
                tick = round(1 / (25 * template.time_base))
                rows = [(bytes(p), p.pts // tick, p.dts // tick, p.is_keyframe) for p in file.demux(template) if p.size]
            for _ in range(repeat):
                for number, (data, pts, dts, key) in enumerate(rows):
                    packet = av.Packet(data)
                    packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 25), key
                    packet.pts, packet.dts = restamp(number) if restamp else (pts + shown, dts + shown)
                    packet.duration = 1
                    if keep(number):
                        out.mux(packet)
                shown += len(rows)
    return path


def audio_only(path):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("aac", rate=8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono")
        frame.sample_rate = 8000
        file.mux(stream.encode(frame) + stream.encode())
    return path


def plain_frames(path):
    """The oracle: every picture of a plain PyAV decode, upright, as `[N, 3, H, W]`."""
    return as_rgb(decoded(path))


def decoded(path):
    with av.open(str(path)) as file:
        return list(file.decode(file.streams.best("video")))


def as_rgb(frames):
    pictures = [np.rot90(f.to_ndarray(format="rgb24", threads=1), f.rotation // 90) for f in frames]
    return np.stack(pictures).transpose(0, 3, 1, 2)


@contextmanager
def packets_decoded():
    """Gives a function that tells how many packets were sent to a decoder inside the block."""
    profile = cProfile.Profile()
    with profile:
        yield lambda: sum(row.callcount for row in profile.getstats() if "'decode' of 'av.packet" in str(row.code))
