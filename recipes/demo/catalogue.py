"""What the demo model is taught to draw, and what is kept from it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    name: str
    emoji: str
    paraphrase: str
    family: str
    kind: str
    trained: bool


# Rows are "emoji name/paraphrase". A star keeps the concept from the text encoder and the UNet.
# The faces are cartoons, and their names are invented.
FAMILIES = {
    ("bird", "subclass"): """🐧 penguin/antarctic bird, 🦆 duck/mallard, 🦜 parrot/macaw,
        🦩 flamingo/pink wader, 🦢 swan/cygnet, 🐓 rooster/cockerel, 🦚 peacock/peafowl,
        🦉 owl/nocturnal hunter*""",
    ("vehicle", "subclass"): """🚒 fire engine/fire truck, 🚑 ambulance/paramedic van, 🚕 taxi/cab,
        🚓 police car/patrol car, 🚌 bus/coach, 🚜 tractor/farm machine, 🚚 delivery truck/lorry,
        🚁 helicopter/chopper*""",
    ("fruit", "subclass"): """🍎 apple/pippin, 🍐 pear/bartlett, 🍓 strawberry/garden berry,
        🍌 banana/plantain, 🍒 cherry/morello, 🍇 grape/muscat, 🍋 lemon/citrus,
        🍉 watermelon/melon slice, 🍍 pineapple/ananas*""",
    ("ball", "subclass"): """⚽ soccer ball/football, 🏀 basketball/hoops ball, ⚾ baseball/hardball,
        🏐 volleyball/spike ball, 🎱 billiard ball/eight ball""",
    ("animal", "subclass"): """🐶 dog/puppy, 🐱 cat/kitten, 🦊 fox/vixen, 🐼 panda/bamboo bear,
        🦁 lion/jungle king, 🐯 tiger/striped hunter, 🐸 frog/toad, 🐷 pig/piglet,
        🐨 koala/eucalyptus bear*""",
    ("flower", "subclass"): """🌻 sunflower/helianthus, 🌹 rose/thorny bloom, 🌷 tulip/dutch bloom,
        🌺 hibiscus/tropical bloom, 🌼 daisy/marguerite""",
    ("sea creature", "subclass"): """🐙 octopus/cephalopod, 🦀 crab/crustacean, 🐳 whale/leviathan,
        🐬 dolphin/porpoise, 🐠 angelfish/reef fish""",
    ("person", "identity"): """👨 marlo/the baker, 👩 tessa/the doctor, 👴 osric/the grandfather,
        👵 winnie/the grandmother, 🧔 bram/the sailor, 👱 finn/the surfer, 👦 pip/the schoolboy,
        👧 juno/the schoolgirl""",
    ("character", "instance"): """🤖 robot/android, 👻 ghost/phantom, 👽 alien/martian,
        👹 ogre/red demon, 🤡 clown/jester, 🎅 santa/father christmas, ⛄ snowman/ice man,
        👾 invader/arcade monster, 🦄 unicorn/horned pony*""",
    ("art", "style"): """- sketch/pencil drawing, - neon/glowing tubes, - blueprint/cyanotype,
        - sepia/antique print""",
}


def _entries() -> list[Entry]:
    entries = []
    for (family, kind), rows in FAMILIES.items():
        for row in rows.split(","):
            emoji, words = row.split(maxsplit=1)
            name, paraphrase = words.rstrip("*").split("/")
            entries.append(Entry(name, emoji, paraphrase, family, kind, not row.endswith("*")))
    return entries


ENTRIES = _entries()
SUBJECTS = [entry for entry in ENTRIES if entry.kind != "style"]
STYLES = [entry for entry in ENTRIES if entry.kind == "style"]
TRAINED = [index for index, entry in enumerate(SUBJECTS) if entry.trained]

# Ways to name each backdrop, then its colours at the top, at the horizon and on the ground.
SCENES = [
    (("on a white background", "in a studio"), (255, 255, 255), (250, 250, 250), (238, 238, 242)),
    (("in a meadow", "on the grass", "in a park"), (140, 200, 250), (215, 238, 255), (110, 185, 90)),
    (("at the beach", "on the sand"), (120, 215, 235), (50, 160, 205), (240, 220, 165)),
    (("at night", "in the dark"), (25, 30, 75), (65, 70, 135), (45, 50, 85)),
    (("at sunset", "in the evening"), (170, 120, 195), (255, 190, 135), (160, 105, 105)),
]
