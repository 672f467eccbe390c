"""Runs the examples and draws the pictures in docs/examples.md: python docs/images/draw_examples.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import pipeline

HERE = Path(__file__).parent
SPECS = HERE.parent.parent / "specs"
SIDE, GAP, CAPTION = 256, 8, 24
FONT = ImageFont.load_default(13)
BLUE, ORANGE, WHITE = (110, 170, 255), (255, 160, 70), (255, 255, 255)


def outputs_of(name):
    with pipeline.load(SPECS / f"{name}.toml") as loaded:
        return loaded.run()


def grey(array, white):
    levels = np.clip(array / white * 255, 0, 255).round().astype(np.uint8)
    return Image.fromarray(levels).resize((SIDE, SIDE))


def stars(positions, reach=1.6):
    picture = Image.new("RGB", (SIDE, SIDE))
    pen = ImageDraw.Draw(picture)
    for number, (x, y, _) in enumerate((positions / reach + 1) * SIDE / 2):
        pen.rectangle((x, SIDE - y, x + 1, SIDE - y + 1), BLUE if number < len(positions) / 2 else ORANGE)
    return picture


def curves(table, names):
    picture = Image.new("RGB", (SIDE, SIDE))
    pen = ImageDraw.Draw(picture)
    across = np.linspace(0, SIDE, len(table))
    down = np.interp(table, (table.min(), table.max()), (SIDE - 20, 20))
    for heights, name, colour in zip(down.T, names, (ORANGE, BLUE, WHITE), strict=True):
        pen.line(list(zip(across, heights, strict=True)), colour, 2)
        pen.text((4, heights[0] + (15 if name == "potential" else 6)), name, colour, FONT)
    return picture


def save_row(path, panels):
    sheet = Image.new("RGB", (len(panels) * (SIDE + GAP) - GAP, SIDE + CAPTION), WHITE)
    for number, (caption, picture) in enumerate(panels.items()):
        left = number * (SIDE + GAP)
        sheet.paste(picture, (left, 0))
        ImageDraw.Draw(sheet).text((left + SIDE / 2, SIDE + CAPTION / 2), caption, "black", FONT, "mm")
    sheet.quantize(64).save(path, optimize=True)


def main(folder):
    ct = outputs_of("ct")
    panels = {
        "phantom": grey(ct["phantom"], 0.6),
        "sinogram": grey(ct["sinogram"], ct["sinogram"].max()),
        "reconstruction": grey(ct["slice"], 0.6),
    }
    save_row(folder / "ct.png", panels)

    restored = outputs_of("deconvolve")
    panels = {
        "photograph": Image.open(SPECS / "data" / "camera.png"),
        "shaken, with noise": grey(restored["before"], 255),
        "restored": grey(restored["after"], 255),
    }
    save_row(folder / "deconvolve.png", panels)

    nbody = outputs_of("nbody")
    panels = {
        "start": stars(nbody["start"]),
        "end": stars(nbody["position"]),
        "energy over time": curves(nbody["energy"], ("kinetic", "potential", "total")),
    }
    save_row(folder / "nbody.png", panels)

    plate = outputs_of("heat")["u"]
    save_row(folder / "heat.png", {"the settled plate": grey(plate, plate.max())})


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else HERE)
