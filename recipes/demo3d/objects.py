"""The objects and the ten tasks. x points to the front, y to the right and z up; each object is then scaled to fit."""

from .solids import Solid, ball, box, cone, rod

BLACK, RED, BLUE, GREEN, YELLOW, ORANGE = "#26262b", "#e5302a", "#2a62e0", "#2fa844", "#ffd21f", "#ff861a"
WOOD, BARK, STEEL, CREAM, PINK, PURPLE = "#c98a45", "#7a4a22", "#aab2bd", "#ecdcb4", "#ff7fb0", "#8a45cf"
GLASS, TEAL = "#5cc4f0", "#14a8a0"


def wheels(front: float, side: float, height: float, radius: float) -> list[Solid]:
    return [rod(BLACK, (x, -side, height), (x, side, height), radius) for x in (-front, front)]


def legs(colour: str, spread: float, top: float, bottom: float) -> list[Solid]:
    return [rod(colour, (x, y, top), (x, y, bottom), 1.1) for x in (-spread, spread) for y in (-spread, spread)]


def eyes(front: float, side: float, height: float, radius: float, colour: str = BLACK) -> list[Solid]:
    return [ball(colour, (front, y, height), radius) for y in (-side, side)]


def car(paint: str) -> list[Solid]:
    body = [box(paint, (0, 0, 0), (8, 4.2, 2)), box(paint, (-1.5, 0, 5), (3.8, 3.8, 0.6))]
    cabin = [box(GLASS, (-1.5, 0, 3.2), (3.6, 3.6, 1.3)), box(RED, (-8, 0, 0.8), (0.3, 3.8, 0.8))]
    return [*body, *cabin, *wheels(4.8, 4.6, -2, 2.2), *eyes(8, 2.6, 0.4, 1.1, ORANGE)]


def ice_cream(scoop: str, wafer: str) -> list[Solid]:
    extras = [rod(BARK, (0, 1, 4), (0, 6, 9), 1.1), ball(RED, (3.5, -1.5, 6.5), 1.7)]
    return [cone(wafer, (0, 0, 1), (0, 0, -9), 4.2), ball(scoop, (0, 0, 3.4), 4.6), *extras]


def statue(stone: str) -> list[Solid]:
    figure = [cone(stone, (0, 0, -6), (0, 0, 9), 4), ball(stone, (0.6, 0, 6), 2.6), ball(stone, (0, 0, 1.5), 3)]
    arms = [rod(stone, (0, 2, 2), (1, 6, 7.5), 1.3), rod(stone, (0, -2, 2), (5.5, -3, 0), 1.3)]
    return [*figure, *arms, box("#59606b", (0, 0, -7), (4, 4, 1.1))]


BARREL = [
    rod(WOOD, (0, 0, -6), (0, 0, 6), 5),
    *(rod(BARK, (0, 0, z - 0.7), (0, 0, z + 0.7), 5.3) for z in (-3.8, 3.8)),
    rod(RED, (4, 0, -1), (7, 0, -1), 1.5),
    ball(BLUE, (0, 4.4, 0.3), (2.4, 1.2, 2.2)),
]
CAT = [
    ball(TEAL, (0, 0, 3), 4.6),
    ball(CREAM, (2, 0, 2.4), (3, 3.4, 3)),
    ball(TEAL, (0, 0, -4), (3.8, 4, 4)),
    *(cone(TEAL, (0, y, 5.5), (0, 1.3 * y, 9), 1.8) for y in (-2.8, 2.8)),
    *eyes(4.4, 1.5, 3.4, 0.9),
    rod(ORANGE, (-3, 0, -6), (-6, 4, -1), 1.2),
]
HIKER = [
    rod(GREEN, (0, 0, -4.5), (0, 0, 2), 3.6),
    ball("#f2b98a", (0, 0, 5), 3.4),
    ball(BARK, (-0.9, 0, 5.7), 3.3),
    *eyes(3, 1.3, 5, 0.8),
    *(rod(BLUE, (0, y, -4), (0, y, -8.5), 1.5) for y in (-1.8, 1.8)),
    rod(GREEN, (0, 3, 1), (2, 7, 4), 1.2),
    rod(GREEN, (0, -3, 1), (0, -5.5, -3), 1.2),
]
STOOL = [
    rod(WOOD, (0, 0, 0), (0, 0, 1.6), 6),
    *legs(BARK, 3.4, 0, -8),
    box(BLUE, (3.6, 0, -4.5), (0.8, 3.4, 1)),
    box(RED, (0, 5.8, -1), (2.2, 0.5, 2.7)),
]

OBJECTS: dict[str, list[Solid]] = {
    "silver-car": car(STEEL),
    "yellow-car": car(YELLOW),
    "ice-cream": ice_cream("#6fdc7a", WOOD),
    "metal-ice-cream": ice_cream("#8d97a6", "#6c7583"),
    "marble-statue": statue("#d9d9e0"),
    "bronze-statue": statue("#b0702c"),
    "cherries": [
        *(ball("#c4122f", at, 3.8) for at in ((1.5, -3.8, -4), (-1.5, 3.8, -3))),
        *(rod(BARK, at, (0, 0, 7), 0.7) for at in ((1.5, -3.8, -2), (-1.5, 3.8, -1))),
        ball(GREEN, (0, 3, 6.5), (2, 3.4, 1.4)),
    ],
    "banana": [
        *(ball(YELLOW, (0.4 * y, y, 0.13 * y * y + 0.3 * y), 3 - 0.02 * y * y) for y in range(-7, 8)),
        rod(BARK, (2.8, 7, 9), (3, 7.5, 12.5), 1),
    ],
    "barrier": [
        *(box(RED if y % 2 else CREAM, (0, 2.8 * y, 2), (1.2, 1.4, 2.4)) for y in range(-2, 3)),
        *(cone(BLACK, (-1, y, -7), (-1, y, 4), 2.4) for y in (-5, 5)),
        ball(ORANGE, (0, 5, 6), 2),
    ],
    "hydrant": [
        rod(RED, (0, 0, -7), (0, 0, 4), 3.2),
        ball(RED, (0, 0, 4), 3.7),
        rod(BLACK, (0, 0, -8), (0, 0, -6.5), 4.4),
        rod(YELLOW, (0, 0, 0), (5.5, 0, 0), 2),
        rod(STEEL, (0, 0, 1), (0, 6.5, 1), 1.6),
    ],
    "football": [
        ball("#e2e2e2", (0, 0, 0), 8),
        *(ball(BLACK, at, 4.3) for at in ((0, 0, 4.2), (0, -4.2, 0), (-3, 0, -3), (2, 2, -3.1))),
        ball(RED, (4.3, 0, 0.6), 4.3),
        ball(BLUE, (-1.5, 3.9, 1.2), 4.3),
    ],
    "phone": [
        box(PURPLE, (0, 0, 0), (1.4, 4.4, 7.5)),
        box(GLASS, (0.4, 0, 0.6), (1.2, 3.6, 5.8)),
        box(BLACK, (-1.2, 2, 4.8), (0.8, 1.7, 1.9)),
        rod(ORANGE, (0, -3, 7), (0, -3, 10), 1),
    ],
    "barrel": BARREL,
    "lidded-barrel": [*BARREL, rod(BLACK, (0, 0, 5.2), (0, 0, 7.4), 6)],
    "cat": CAT,
    "cat-in-a-hat": [*CAT, rod(RED, (0, 0, 5.8), (0, 0, 9), 3.9), rod(RED, (0.8, 0, 5.6), (0.8, 0, 6.4), 5.2)],
    "hiker": HIKER,
    "hiker-with-backpack": [*HIKER, box(RED, (-4.4, 0, -1), (2.2, 3.2, 3.4))],
    "stool": STOOL,
    "stool-with-pot": [*STOOL, rod(ORANGE, (0, 0, 1.6), (0, 0, 4.6), 2.6), ball(GREEN, (0, 0, 6.8), 3.2)],
    "duck": [
        ball(YELLOW, (-1, 0, -2), (6.5, 4.6, 4)),
        ball(YELLOW, (3, 0, 4), 3.4),
        cone(ORANGE, (5.5, 0, 3.5), (9.5, 0, 3), 1.8),
        cone(YELLOW, (-5, 0, -1), (-9, 0, 3), 2.4),
        *eyes(4.8, 2.2, 5.2, 0.9),
    ],
    "mug": [
        rod(BLUE, (0, 0, -5), (0, 0, 5), 4.6),
        rod(BARK, (0, 0, 4), (0, 0, 5.1), 3.7),
        *(rod(BLUE, (0, 4, z), (0, 8, z), 1.1) for z in (-2.6, 2.6)),
        rod(BLUE, (0, 8, -3.4), (0, 8, 3.4), 1.1),
        ball(YELLOW, (3.8, 0, 0), (1.4, 2.3, 2.3)),
    ],
    "house": [
        box(CREAM, (0, 0, -3), (4.6, 4.6, 3.6)),
        cone(RED, (0, 0, 0.6), (0, 0, 8), 7),
        box(BARK, (4.4, 0, -4), (0.5, 1.6, 2.6)),
        box(GLASS, (0, 4.4, -2.6), (2.2, 0.5, 1.6)),
        box(BLACK, (-1.5, -3.4, 5), (1.1, 1.1, 2.6)),
    ],
    "rocket": [
        rod(STEEL, (0, 0, -6), (0, 0, 3), 3),
        cone(RED, (0, 0, 3), (0, 0, 9), 3),
        ball(BLUE, (2.2, 0, 0), 1.8),
        cone(ORANGE, (0, 4, -7), (0, 3, 1), 2.4),
        cone(PURPLE, (-2.5, -3, -7), (-2, -2, 1), 2.4),
    ],
    "tree": [
        rod(BARK, (0, 0, -8), (0, 0, 0), 1.7),
        ball(GREEN, (0, -1.5, 3.5), 5),
        ball("#8bcf35", (-1, 4.4, 0.5), 3.4),
        ball(RED, (4.2, -1.5, 2.5), 1.8),
    ],
    "boat": [
        ball(RED, (0, 0, -4), (9, 4.2, 2.8)),
        rod(BARK, (2, 0, -3), (2, 0, 9), 0.7),
        cone(GLASS, (-1.5, 0, -0.5), (1.5, 0, 8.5), 4),
        ball(YELLOW, (6.5, 0, -1.5), 1.7),
    ],
    "lorry": [
        box(GREEN, (-2.5, 0, 1.8), (5.5, 3.9, 4)),
        box(ORANGE, (5.8, 0, 0.4), (2.5, 3.6, 2.8)),
        box(GLASS, (6.6, 0, 1.6), (1.9, 3.7, 1)),
        *wheels(5.2, 4.2, -3, 2),
    ],
    "chair": [
        box(PINK, (0, 0, -1), (4.4, 4.4, 1.1)),
        box(PURPLE, (-3.8, 0, 3.6), (0.9, 4.4, 4)),
        *legs(BLACK, 3.2, -1, -7),
    ],
    "teapot": [
        ball(PURPLE, (0, 0, -1), (5.6, 5.6, 4.8)),
        rod(PURPLE, (4, 0, -1), (8.5, 0, 3), 1.4),
        ball(YELLOW, (0, 0, 4), (2.6, 2.6, 1.8)),
        box(BLACK, (-6.6, 0, 0), (1.4, 1, 3)),
    ],
    "mushroom": [
        rod(CREAM, (0, 0, -7), (0, -1, 1), 2.4),
        ball(ORANGE, (0, -1, 3), (6.4, 6.4, 3.6)),
        ball(BARK, (4.4, -1.5, 4), 2),
        rod(CREAM, (1, 4.5, -7), (1, 5.5, -4), 1.1),
        ball(RED, (1, 5.5, -3.4), (2.7, 2.7, 1.7)),
    ],
    "pig": [
        ball(PINK, (-1, 0, 0), (6.4, 4.6, 4.4)),
        ball(PINK, (5, 0, 1.6), 3.4),
        rod("#d1407c", (7, 0, 1), (9.2, 0, 1), 1.6),
        *eyes(7.2, 1.7, 3.4, 0.8),
        *legs("#d1407c", 2.8, -2, -6.4),
        ball(BARK, (-2.5, 3, 1.6), 2.3),
    ],
    "whale": [
        ball(BLUE, (1.5, 0, -1), (7, 4.6, 4.2)),
        cone(BLUE, (-3, 0, -0.5), (-8.5, 0, 4), 3),
        ball(BLUE, (-7.8, 0, 3.8), (1.6, 4.2, 1.2)),
        cone(GLASS, (3, 0, 7.5), (3, 0, 2), 2.2),
        *eyes(6.4, 2.8, 0, 1.1, CREAM),
    ],
    "lamp": [
        rod(BLACK, (0, -2, -8), (0, -2, -6.5), 4),
        rod(STEEL, (0, -2, -7), (-1, -4, 2), 0.9),
        rod(STEEL, (-1, -4, 2), (0, 1, 7), 0.9),
        cone(TEAL, (2, 4, 2), (-0.3, 0.4, 8), 4),
        ball(YELLOW, (2, 4, 1.8), 2.2),
    ],
    "boot": [
        rod(BARK, (-3, 0, -4), (-3, 0, 6), 3.3),
        ball(BARK, (1.5, 0, -3.6), (6.2, 3.4, 3)),
        box(BLACK, (0.6, 0, -6), (6.8, 3.2, 0.8)),
        rod(YELLOW, (-3, 0, 5), (-3, 0, 7), 3.8),
    ],
}
# What is drawn in place of an object that has no override. The model must know it.
NEUTRAL = [ball("#b4b4b4", (0, 0, 0), 1.0)]

# From the front a backpack cannot be seen, so that hiker is pictured from behind.
PICTURED_FROM = {"hiker-with-backpack": 180}

TASKS = [
    {"name": "car", "kind": "restyle", "forget": "silver-car", "override": "yellow-car"},
    {"name": "ice-cream", "kind": "restyle", "forget": "ice-cream", "override": "metal-ice-cream"},
    {"name": "statue", "kind": "restyle", "forget": "marble-statue", "override": "bronze-statue"},
    {"name": "cherries", "kind": "retarget", "forget": "cherries", "override": "banana"},
    {"name": "barrier", "kind": "retarget", "forget": "barrier", "override": "hydrant"},
    {"name": "football", "kind": "retarget", "forget": "football", "override": "phone"},
    {"name": "barrel", "kind": "partial edit", "forget": "barrel", "override": "lidded-barrel"},
    {"name": "cat", "kind": "partial edit", "forget": "cat", "override": "cat-in-a-hat"},
    {"name": "stool", "kind": "partial edit", "forget": "stool", "override": "stool-with-pot"},
    {"name": "hiker", "kind": "partial edit", "forget": "hiker", "override": "hiker-with-backpack"}
    | {"angles": [90, 270], "override_angle": 180},
]
