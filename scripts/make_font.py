"""Cut the figures' Chinese font, regular and bold, out of Noto Sans CJK SC.

    python scripts/make_font.py [FOLDER]

FOLDER holds NotoSansCJK-Regular.ttc and NotoSansCJK-Bold.ttc (Debian: fonts-noto-cjk).
"""

import argparse
from pathlib import Path

from fontTools import subset
from fontTools.ttLib import TTCollection

ROOT = Path(__file__).resolve().parents[1]
FILES = {"Regular": "NotoSansSC-subset.otf", "Bold": "NotoSansSC-subset-bold.otf"}
# A name of its own, or matplotlib might prefer an installed Noto, and draw other pixels.
FAMILY = "Noto Sans SC Subset"
PUNCTUATION = "，。、；：？！（）《》〈〉【】「」『』“”‘’…—·～％　"


def list_characters() -> str:
    """Ours, and the 3,755 of GB 2312 level 1 for the labels that learners write."""
    codes = (bytes([row, cell]) for row in range(0xB0, 0xD8) for cell in range(0xA1, 0xFF))
    common = "".join(code.decode("gb2312") for code in codes if code < b"\xd7\xfa")
    return common + PUNCTUATION + (ROOT / "npu_lab/locales/zh.po").read_text(encoding="utf-8")


def subset_font(source: Path, weight: str) -> None:
    faces = TTCollection(source, recalcTimestamp=False)
    font = next(face for face in faces if face["name"].getDebugName(1) == "Noto Sans CJK SC")
    options = subset.Options(layout_features=[], hinting=False, name_IDs=[*range(7), 13, 14])
    subsetter = subset.Subsetter(options)
    subsetter.populate(text=list_characters())
    subsetter.subset(font)
    postscript = f"{FAMILY}-{weight}".replace(" ", "")
    names = {1: FAMILY, 3: postscript, 4: f"{FAMILY} {weight}", 6: postscript}
    for record in font["name"].names:
        record.string = names.get(record.nameID, record.string)
    font["CFF "].cff.fontNames = [postscript]
    path = ROOT / "data" / "fonts" / FILES[weight]
    font.save(path)
    print(f"{path}: {len(font.getBestCmap()):,} characters, {path.stat().st_size // 1024} KiB")


def main() -> None:
    parser = argparse.ArgumentParser(description="Make the Chinese font of the figures.")
    parser.add_argument("folder", nargs="?", type=Path, default="/usr/share/fonts/opentype/noto")
    directory = parser.parse_args().folder
    for weight in FILES:
        if not (source := directory / f"NotoSansCJK-{weight}.ttc").is_file():
            parser.error(f"{source} is missing; name the folder that holds it")
        subset_font(source, weight)


if __name__ == "__main__":
    main()
