"""Finds a video's frames by number, without trusting its timestamps or its header's count.

A decoder gives frames in presentation order, one for each packet. So the packets are counted once,
and a frame is then found by counting the decoder's output from a keyframe before it. `image_of`
converts it to an image, rotated as a player would show it.
"""

import functools
import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.image import Array, Image
from kernelscope.io.read import check_size
from kernelscope.io.text import printable

_Packet: TypeAlias = "av.Packet[av.VideoStream]"
_KEPT_INDEXES, _KEPT_BATCHES = 4, 2
_BATCH_FRAMES, _BATCH_PIXELS = 32, 2**25
"""The most that is decoded together and kept: 16 frames of 1080p, in about 50 MB."""
_MOST_REORDERED = 16
"""H.264 and HEVC hold back at most this many frames."""
_LARGEST_REPEAT = 16
"""The largest size, in bytes, of an MPEG-4 packet that repeats a frame and decodes to nothing."""
_LEAST_ODD_DEGREES = 1


class Keyframe(NamedTuple):
    """A packet at which decoding can start."""

    position: int
    """Its place among the packets, in decoding order."""
    frames_before: int
    dts: int | None = None
    offset: int | None = None
    """Its place in the file, in bytes."""


_START = Keyframe(0, 0)


@dataclass(frozen=True, eq=False)
class VideoIndex:
    """A video's frame count and keyframes, found in one pass over its packets."""

    path: Path
    container: str | None
    count: int
    pixels: int
    """The number of pixels in one frame."""
    keyframes: list[Keyframe]
    hidden: frozenset[int]
    """The packets that are never shown: an edit list skips them, or they lack a reference."""
    packets: int
    is_cut: bool
    notes: tuple[str, ...]


class _Run(NamedTuple):
    """The result of decoding from one keyframe."""

    frames: list[av.VideoFrame]
    lost: dict[int, int]
    """The sizes of the packets that gave no frame, by position."""
    is_damaged: bool


def _moving(container: InputContainer) -> list[av.VideoStream]:
    """The video streams, without cover pictures."""
    return [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]


@contextmanager
def _opened(path: Path, kind: str | None) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    # An absolute path cannot be taken for a URL.
    with av.open(str(path.absolute()), "r", format=kind, metadata_errors="replace") as container:
        if not (streams := _moving(container)) or streams[0].codec_context is None:
            raise InputError(f"{printable(path.name)} has no video that can be decoded")
        streams[0].thread_type = "AUTO"
        if streams[0].codec_context.name == "mjpeg":  # It alone does not mark a damaged frame.
            streams[0].codec_context.options = {"err_detect": "explode"}
        yield container, streams[0]


def _packets(container: InputContainer, stream: av.VideoStream) -> Iterator[_Packet]:
    return (packet for packet in container.demux(stream) if packet.size)


def _decode(
    stream: av.VideoStream, packets: Iterable[tuple[int, _Packet]], first: int, wanted: range
) -> _Run:
    """Decode packets by position, and count from 0 the frames of those from `first` on."""
    frames: list[av.VideoFrame] = []
    waiting, count, is_damaged = dict[int, int](), 0, False
    feeding = itertools.takewhile(lambda _: count < wanted.stop, packets)
    # The last iteration drains the decoder, so that a held-back frame does not count as lost.
    for position, packet in itertools.chain(feeding, [(first, None)]):
        is_needed = count < wanted.stop and position >= first
        if packet is not None:
            packet.pts, packet.dts = position, None  # The frame comes out with this pts.
            waiting[position] = packet.size
        try:
            decoded = stream.decode(packet)
        except av.FFmpegError:
            decoded, is_damaged = [], is_damaged or is_needed
        for frame in decoded:
            if (source := first if frame.pts is None else frame.pts) >= first:
                waiting.pop(source, None)
                is_damaged |= frame.is_corrupt and count < wanted.stop
                if count in wanted:
                    frames.append(frame)
                count += 1
    return _Run(frames, {at: size for at, size in waiting.items() if at >= first}, is_damaged)


def _lost_at_start(path: Path, kind: str | None, first_keyframe: int) -> set[int]:
    """Find the leading packets that give no frame, as in a clip cut from a longer video."""
    count = first_keyframe + _MOST_REORDERED + 1
    with _opened(path, kind) as (container, stream):
        packets = zip(range(count), _packets(container, stream), strict=False)
        run = _decode(stream, packets, 0, range(count, count + 1))
    if first_keyframe in run.lost and run.is_damaged:
        return set()  # Damage must not renumber the frames that follow it.
    leading = itertools.takewhile(run.lost.__contains__, itertools.count(first_keyframe + 1))
    return {*(at for at in run.lost if at <= first_keyframe), *leading}


def _stated_size(path: Path, kind: str | None, stream: av.VideoStream, end: int) -> int:
    """The least size in bytes that the whole file would have. `end` is where its packets end."""
    size = path.stat().st_size
    if kind == "avi":
        with path.open("rb") as file:
            riff = int.from_bytes(file.read(8)[4:], "little")
        return 0 if riff == 0xFFFFFFFF else riff  # A writer that could not seek leaves it open.
    if kind == "mp4":
        return max((each.pos + each.size for each in stream.index_entries), default=0)
    return size + 1 if end < size else size  # Y4M has nothing after its last whole frame.


def _stream_notes(container: InputContainer, stream: av.VideoStream) -> list[str]:
    notes = []
    if (streams := len(_moving(container))) > 1:
        notes.append(f"Only the first of {streams} video streams is used.")
    if (ratio := stream.sample_aspect_ratio) and ratio.numerator != ratio.denominator:
        shape = f"{ratio.numerator}:{ratio.denominator}"
        notes.append(f"Its pixels are not square ({shape}), and are not stretched as by a player.")
    return notes


def index_of(path: Path, kind: str | None, max_pixels: int) -> VideoIndex:
    """Index a video's packets. The index is cached until the file changes."""
    status = path.stat()
    version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _index_of(path.absolute(), kind, max_pixels, version)


@functools.lru_cache(_KEPT_INDEXES)
def _index_of(path: Path, kind: str | None, max_pixels: int, _version: object) -> VideoIndex:
    name, keys, hidden = printable(path.name), list[Keyframe](), set[int]()
    packets, end, is_cut = 0, 0, False
    with _opened(path, kind) as (container, stream):
        check_size(name, pixels := stream.width * stream.height, max_pixels)
        try:
            for packet in _packets(container, stream):
                if is_cut := packet.is_corrupt:
                    break
                if packet.is_keyframe:
                    keys.append(Keyframe(packets, packets - len(hidden), packet.dts, packet.pos))
                if packet.is_discard:
                    hidden.add(packets)
                packets, end = packets + 1, (packet.pos or 0) + packet.size
        except av.FFmpegError:
            is_cut = True
        is_cut = is_cut or _stated_size(path, kind, stream, end) > path.stat().st_size
        notes, held_back = _stream_notes(container, stream), stream.codec_context.reorder_depth
    lost = _lost_at_start(path, kind, keys[0].position if keys else 0) - hidden
    lost = {position for position in lost if position < packets}
    keyframes = [
        key._replace(frames_before=key.frames_before - sum(at < key.position for at in lost))
        for key in keys[1:]
    ]
    # After a cut, frames are missing from among the last few, whose numbers are thus unknown.
    count = packets - len(hidden | lost) - (held_back if is_cut else 0)
    if count < 1:
        raise InputError(f"{name} is a video that is cut short or damaged: it has no whole frame")
    if is_cut:
        notes.append(f"It is cut short or damaged after frame {count - 1}.")
    skipped = frozenset(hidden | lost)
    return VideoIndex(
        path, kind, count, pixels, [_START, *keyframes], skipped, packets, is_cut, tuple(notes)
    )


def _run_from(index: VideoIndex, start: Keyframe, counted: Keyframe, numbers: range) -> _Run:
    """Decode from `start`, and count frames from `counted`."""
    with _opened(index.path, index.container) as (container, stream):
        if start.dts is not None:
            container.seek(start.dts, stream=stream)
        packets = _packets(container, stream)
        if start is not _START:  # A seek may land early.
            place = start.dts, start.offset
            packets = itertools.dropwhile(lambda each: (each.dts, each.pos) != place, packets)
        numbered = zip(range(start.position, index.packets), packets, strict=False)
        wanted = range(numbers.start - counted.frames_before, numbers.stop - counted.frames_before)
        return _decode(stream, numbered, counted.position, wanted)


def _frames(index: VideoIndex, numbers: range) -> list[av.VideoFrame]:
    before = (key for key in index.keyframes if key.frames_before <= numbers.start)
    earlier, key = deque(itertools.chain([_START], before), maxlen=2)
    # In an open GOP, some frames after a keyframe refer to the GOP before. Where a seek misses
    # its keyframe, or a packet only repeats a frame, the fallback is to count from the start.
    for start, counted in dict.fromkeys([(key, key), (earlier, key), (_START, _START)]):
        run = _run_from(index, start, counted, numbers)
        lost = [size for position, size in run.lost.items() if position not in index.hidden]
        if run.is_damaged or max(lost, default=0) > _LARGEST_REPEAT:
            if start is earlier:
                break
        elif len(run.frames) == len(numbers) and (counted is _START or not lost):
            return run.frames
    name = printable(index.path.name)
    raise InputError(f"{name} is damaged at frame {numbers[-1]}, or in one that it depends on")


_batch = functools.lru_cache(_KEPT_BATCHES)(_frames)


def decode_frames(index: VideoIndex, numbers: range) -> list[av.VideoFrame]:
    """The frames with these numbers. Raises InputError where they are damaged.

    Their neighbours are decoded too and cached, so that most steps of a slider decode nothing.
    """
    size = min(_BATCH_FRAMES, _BATCH_PIXELS // max(1, index.pixels))
    if size > len(numbers):
        with suppress(InputError):  # The damage may be in a neighbour alone.
            starts = [(number - number % size, number % size) for number in numbers]
            batches = ((range(first, min(first + size, index.count)), at) for first, at in starts)
            return [_batch(index, batch)[at] for batch, at in batches]
    return _frames(index, numbers)


def _displayed(pixels: Array, matrix: Array) -> tuple[Array, list[str]]:
    """Apply a display matrix, which takes (x, y) to (a·x + c·y, b·x + d·y)."""
    a, b, _, c, d = map(int, matrix[:5])
    if abs(b) > abs(a):
        pixels, a, b, d = pixels.swapaxes(0, 1), c, d, b
    pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    degrees = math.degrees(math.atan2(abs(b), abs(a)))
    is_odd = degrees > _LEAST_ODD_DEGREES
    return pixels, [f"A further turn of {degrees:.0f}° is not applied."] if is_odd else []


def image_of(frame: av.VideoFrame, name: str, notes: tuple[str, ...], max_pixels: int) -> Image:
    check_size(name, frame.width * frame.height, max_pixels)
    own, components = ["Video is decoded to 8-bit RGB."], frame.format.components
    if (bits := max(each.bits for each in components)) > 8:
        own.append(f"Its {bits}-bit samples were rescaled to 8 bits.")
    if any(each.is_alpha for each in components) and not frame.format.has_palette:
        own.append("Alpha is ignored.")
    pixels: Array = frame.to_ndarray(format="rgb24", src_color_range=frame.color_range)
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        pixels, turn = _displayed(pixels, np.frombuffer(bytes(matrix), np.int32))
        own += turn
    return Image.from_array(pixels, name=name, notes=(*own, *notes))
