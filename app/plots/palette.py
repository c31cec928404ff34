"""The light and dark colours."""

from typing import NamedTuple


class Colours(NamedTuple):
    """The colours of one theme, as hex strings."""

    window: str
    card: str
    control: str
    border: str
    text: str
    muted: str
    accent: str
    on_accent: str
    canvas: str
    right: str
    wrong: str
    series: tuple[str, ...]

    def of_series(self, number: int) -> str:
        return self.series[number % len(self.series)]


LIGHT = Colours(
    window="#eef0f4",
    card="#ffffff",
    control="#fbfbfd",
    border="#d3d8e0",
    text="#1b2130",
    muted="#5a6375",
    accent="#2563d9",
    on_accent="#ffffff",
    canvas="#e2e5eb",
    right="#13773a",
    wrong="#c0271d",
    series=("#2563d9", "#d97706", "#0d9488", "#9333ea", "#db2777", "#65a30d"),
)
DARK = Colours(
    window="#16191f",
    card="#20252e",
    control="#2c323d",
    border="#363d4a",
    text="#e7eaf0",
    muted="#9ba5b7",
    accent="#66a3ff",
    on_accent="#0d1420",
    canvas="#101318",
    right="#5bd389",
    wrong="#ff8177",
    series=("#66a3ff", "#fbb040", "#2dd4bf", "#c084fc", "#f472b6", "#a3e635"),
)
VIRIDIS = (68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)


def ramp(share: float) -> str:
    """A colour from the viridis colour map: dark at 0, and bright at 1."""
    place = min(max(share, 0), 0.9999) * (len(VIRIDIS) - 1)
    pairs = zip(VIRIDIS[int(place)], VIRIDIS[int(place) + 1], strict=True)
    return "#" + "".join(f"{round(low + (high - low) * (place % 1)):02x}" for low, high in pairs)
