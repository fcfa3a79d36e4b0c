"""Archives that are unreadable, too large, or lead outside their directory."""

import pytest
from class_export import CORRUPT, create_tar, create_zip

ZIP = create_zip({"a.ipynb": CORRUPT})


def patch_entry(archive, offset, value):
    """Change a field of the first member's entry in a zip's directory."""
    start = archive.index(b"PK\1\2") + offset
    return archive[:start] + value + archive[start + len(value) :]


def nest_archives(count):
    return create_zip({"x.zip": nest_archives(count - 1)}) if count > 1 else ZIP


UNREADABLE = {
    "a rar archive": b"Rar!\x1a\7\0",
    "a 7z archive": b"7z\xbc\xaf'\x1c",
    "a corrupt archive": ZIP[:40],
    "an encrypted archive": patch_entry(ZIP, 8, b"\1"),
    "skipped a.ipynb (corrupt)": patch_entry(ZIP, 16, b"\0\0\0\0"),
    "over 512 MB": patch_entry(ZIP, 24, (2**30).to_bytes(4, "little")),
    "over 10,000": create_zip({str(n): b"" for n in range(10_001)}),
    "nested over 4 deep": nest_archives(5),
}


@pytest.mark.parametrize("note", UNREADABLE)
def test_unreadable_archive_is_noted_on_its_row(grade, note):
    notes = grade({"amy.zip": UNREADABLE[note], "bo.zip": nest_archives(4)}).notes
    assert note in notes["amy"] and "not a notebook" not in notes["amy"]
    assert notes["bo"].endswith("a.ipynb: corrupt, or not a notebook")


def test_corrupt_member_of_the_class_archive_is_noted_on_its_row(grade):
    archive = create_zip(dict.fromkeys(["amy/a.ipynb", "bo/a.ipynb", "bo/data.txt"], CORRUPT))
    result = grade({"w.zip": patch_entry(archive, 16, b"\0\0\0\0")}, export="in/w.zip")
    assert result.notes["amy"] == "a.ipynb: corrupt; no notebooks"
    assert "Unassigned" not in result.output


def test_class_archive_past_the_limit_stops_the_run(grade):
    result = grade({"w.zip": UNREADABLE["over 512 MB"]}, export="in/w.zip")
    assert result.exit_code == 1 and "too large" in result.output and not result.rows


def test_archive_cannot_write_outside_its_directory(grade, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    up = "../" * 20 + outside.relative_to(outside.anchor).as_posix()
    names = [f"{outside}/1", f"{up}/2", f"{up}/3".replace("/", "\\"), "a.ipynb"]
    link = create_tar({"out": str(outside), "out/4": b"x"})
    notes = grade({"amy.zip": create_zip(dict.fromkeys(names, CORRUPT)), "bo.tgz": link}).notes
    assert not list(outside.iterdir()) and "a.ipynb: corrupt" in notes["amy"]
    assert "outside the archive's folder" in notes["amy"] and "a link" in notes["bo"]
