"""Finding the submissions in an export.

A learner is one directory, archive or notebook, or the ID in a platform's file names. The words of
a name mean nothing. Where the layout leaves two readings, discovery stops.
"""

import itertools
import os
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from npu_lab.grading import archives
from npu_lab.grading.archives import ArchiveError, decode_name, is_archive
from npu_lab.grading.notebook import (
    NOTEBOOK_SUFFIX,
    NotebookError,
    find_checks,
    is_notebook,
    read_cells,
)
from npu_lab.grading.selection import ExerciseSelection
from npu_lab.grading.workspace import (
    EXTRACTED,
    MAX_LISTED,
    Part,
    Workspace,
    is_project,
    resolve_long_path,
)
from npu_lab.machine.resources import get_resource_path
from npu_lab.text.i18n import _

OUTPUT_MARKER = ".npu-lab-feedback"  # in a directory that the grader wrote
MAX_DEPTH = 12
ANY_EXERCISE = "?"  # what a check names if its argument is computed
_PLATFORM_PATTERNS = {
    # mod/assign/classes/downloader.php: NAME_ID_assignsubmission_PLUGIN, then a directory or _FILE.
    "Moodle": r"(?P<learner>.+?)_assignsubmission_[a-z]+(?:_|$)(?P<file>.*)",
    # TITLE_USERNAME_attempt_TIMESTAMP, then _FILE, or .txt for the receipt.
    "Blackboard": r"(?P<learner>.+?)_(?:attempt|尝试)_(?P<attempt>\d{4}(?:-\d\d){5})_?(?P<file>.*)",
    # lib/content_zipper.rb: [name_][LATE_]ID_FILEID_FILE. The name is in lower case, and the ID is
    # the user's or anon_CODE. A text or a URL has no FILEID.
    "Canvas": r"(?:(?P<name>[^\WA-Z]+?)_)??(?P<late>LATE_|late_)?"
    r"(?P<id>(?(name)[1-9]\d*|anon_[A-Za-z0-9]+))_(?:[1-9]\d*_|(?=(?:text|link)\.html))(?P<file>.+)",
}
ExerciseMap = dict[Path, set[str]]  # by each notebook's or project's path in its submission


class LayoutError(Exception):
    """The export cannot be graded as it is. The message says what to do."""


@dataclass(eq=False)
class Submission:
    learner: str
    location: str  # the directories and archives above it, such as "class A/"
    depth: int  # below the export
    platform: str = ""
    parts: list[Part] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    exercise_map: ExerciseMap | None = None

    @property
    def container(self) -> Path | None:
        """The directory or archive that this is. An archive is often extracted beside itself."""
        paths = sorted((part.path for part in self.parts), key=Path.is_file)
        if self.platform or any(is_notebook(path) or path.is_symlink() for path in paths):
            return None
        return next((path for path in paths if path.is_dir() or is_archive(path)), None)

    def format_path(self, path: Path) -> str:
        """Return where `path` of the workspace is in the export."""
        names = {part.name: decode_name(part.path.name) for part in self.parts}
        name = names.get(str(path)) or f"{self.learner}/{path.as_posix()}".replace(EXTRACTED, "")
        return self.location + name


class Discovery:
    """One search of an export. Archives of the class are extracted in `scratch`."""

    def __init__(self, selection: ExerciseSelection, scratch: Path, own_files: Collection[Path]):
        self.selection, self.scratch = selection, resolve_long_path(scratch)
        self.own_files = set(map(resolve_long_path, own_files))
        self.lesson_names = {path.name for path in get_resource_path("notebooks").glob("*.ipynb")}
        self.unassigned: dict[str, str] = {}  # why each file belongs to nobody, by its path
        self.skipped_members: dict[str, str] = {}  # why each was not extracted, by its path
        self.remarks: list[str] = []

    def find_submissions(self, export: Path, depth: int | None) -> list[Submission]:
        """Return the submissions `depth` levels below `export`. Raises LayoutError."""
        path = resolve_long_path(export)
        if depth == 0 or is_notebook(path):
            return [Submission(_get_stem(path), "", 0, parts=[Part(path, decode_name(path.name))])]
        try:
            submissions = self._list_entries(path, "", 1, depth)
        except ArchiveError as error:
            raise LayoutError(f"{export}: {error}") from error
        submissions = (
            self._list_entries_at_depth(submissions, depth)
            if depth
            else self._find_class(submissions)
        )
        if not submissions:
            raise LayoutError(
                f"{export} has no submissions. It needs a directory, an archive or a notebook: "
                "one for each learner. If it is one learner's work, add --depth 0."
            )
        self._assign_files(submissions)
        if depth is None:
            self._require_unambiguous(submissions)
        _assign_unique_names(submissions)
        return submissions

    def _assign_files(self, submissions: Sequence[Submission]) -> None:
        """Leave in `unassigned` only the files that are in none of `submissions`."""
        self.unassigned |= self.skipped_members
        for submission in submissions:
            for part in submission.parts:
                prefix = f"{submission.location}{decode_name(part.path.name)}/"
                for name in [name for name in self.unassigned if name.startswith(prefix)]:
                    reason = self.unassigned.pop(name)
                    # The workspace itself notes the skipped members of a learner's own archive.
                    if name in self.skipped_members and part.path.is_dir():
                        submission.notes.append(f"{name.removeprefix(prefix)}: {reason}")

    def _list_entries(
        self, container: Path, location: str, depth: int, class_depth: int | None = None
    ) -> list[Submission]:
        """Group what lies side by side in `container`, as if the learners were there."""
        directory = container
        if not container.is_dir():
            directory = Path(tempfile.mkdtemp(dir=self.scratch))
            quota = archives.ExtractionQuota.create_for_class(container)
            skipped = archives.extract_archive(container, directory, quota)
            self.skipped_members |= {location + name: reason for name, reason in skipped.items()}
        names = {
            path: decode_name(path.name)
            for path in sorted(directory.iterdir())
            if not archives.IGNORED_NAME.fullmatch(path.name) and path not in self.own_files
            if not os.path.exists(path / OUTPUT_MARKER)  # noqa: PTH110  (it may be unreadable)
        }
        if (depth > 1 or class_depth is None) and self._is_course_copy(names.values()):
            return []
        matches = _match_platforms(names, is_above_class=depth < (class_depth or 0))
        entries: dict[str, Submission] = {}
        for path in sorted(names, key=lambda path: not _is_entry(path)):
            name = names[path]
            platform, learner, fields = matches.get(path, ("", _get_stem(path), {}))
            if name.startswith(".") or name in self.lesson_names:
                self.unassigned[location + name] = "it is hidden, or has a lesson's name"
            elif platform or _is_entry(path) or learner in entries:
                entry = entries.setdefault(learner, Submission(learner, location, depth, platform))
                _add_part(entry, path, fields)
            else:
                self.unassigned[location + name] = "it is not a notebook, archive or directory"
        return list(entries.values())

    def _is_course_copy(self, file_names: Iterable[str]) -> bool:
        """A directory that holds most of the lessons is one learner's, with its subdirectories."""
        return 2 * len(self.lesson_names.intersection(file_names)) > len(self.lesson_names)

    def _open_entry(self, entry: Submission, class_depth: int | None = None) -> list[Submission]:
        """Return the entries in `entry`, or [] if it is no container or cannot be opened."""
        if entry.container is None or entry.depth >= MAX_DEPTH:
            return []
        location = f"{entry.location}{decode_name(entry.container.name)}/"
        enclosing_count = sum(map(bool, map(archives.ARCHIVE_SUFFIX.search, location.split("/"))))
        try:
            if enclosing_count > archives.MAX_NESTING:
                return []
            return self._list_entries(entry.container, location, entry.depth + 1, class_depth)
        except (ArchiveError, OSError):  # It becomes a submission, whose note gives the reason.
            return []

    def _list_entries_at_depth(self, entries: list[Submission], depth: int) -> list[Submission]:
        """Return the entries at `depth`, and those above it that hold no entries themselves."""
        submissions = []
        for entry in entries:
            if entry.depth < depth and (children := self._open_entry(entry, depth)):
                submissions += self._list_entries_at_depth(children, depth)
            else:
                submissions.append(entry)
        return submissions

    def _find_class(self, entries: list[Submission]) -> list[Submission]:
        """Look through the containers that each hold everything, and into a platform's exports."""
        if len(entries) != 1:
            return [each for entry in entries for each in self._split_platform_export(entry)]
        wrappers = [entries[0]]
        while len(children := self._open_entry(wrappers[-1])) == 1 and children[0].container:
            wrappers.append(children[0])
        if children and self._is_class(wrappers[-1], children):
            self.remarks.append(
                f"Took {children[0].location} as the class. "
                f"If it is one learner's, add --depth {wrappers[-1].depth}."
            )
            return [each for child in children for each in self._split_platform_export(child)]
        learner = wrappers[0]
        learner.learner = "/".join(dict.fromkeys(wrapper.learner for wrapper in wrappers))
        if children:
            self.remarks.append(
                f"Took {learner.learner} as the only learner. "
                f"If it is a class, add --depth {wrappers[-1].depth + 1}."
            )
        return [learner]

    def _is_class(self, wrapper: Submission, entries: list[Submission]) -> bool:
        """Return whether the only container holds a class. Raises LayoutError if that is open."""
        if any(entry.platform for entry in entries):
            return True
        if len(entries) < 2 or (wrapper.container and is_project(wrapper.container)):
            return False
        exercise_map = {
            Path(entry.learner if entry.container else "", path): names
            for entry in entries
            for path, names in self._map_exercises(entry).items()
        }
        if any(a.parts[0] != b.parts[0] for a, b, _name in self._find_conflicts(exercise_map)):
            return True
        answering = [entry for entry in entries if any(self._map_exercises(entry).values())]
        if len(answering) < 2 and all(entry.container for entry in entries):
            return True
        # A directory with no notebook or project holds the modules or data of the one beside it.
        if sum(bool(each.exercise_map) or each.parts[0].path.is_file() for each in entries) < 2:
            return False
        raise LayoutError(
            f"Nothing was graded: {entries[0].location} may be one learner's work or a class of "
            f"{', '.join(entry.learner for entry in entries)}.\nAdd --depth {wrapper.depth} if it "
            f"is one learner's, or --depth {wrapper.depth + 1} if it is a class."
        )

    def _split_platform_export(self, entry: Submission) -> list[Submission]:
        """Return the entries of a directory in which a platform named them all, or else `entry`."""
        if entry.container and entry.container.is_dir():
            children = self._open_entry(entry)
            if children and all(child.platform for child in children):
                return children
        return [entry]

    def _map_exercises(self, submission: Submission) -> ExerciseMap:
        if submission.exercise_map is None:
            with tempfile.TemporaryDirectory(dir=self.scratch) as directory:
                workspace = Workspace(submission.parts, Path(directory, "work"))
                found = {path: self._list_checked(path) for path in workspace.notebooks}
                for project in workspace.projects:
                    exercise = self.selection.match_project(workspace.list_project_names(project))
                    found[project] = {f"{exercise.name} (as a project)"} if exercise else set()
            submission.exercise_map = {p.relative_to(workspace.root): v for p, v in found.items()}
        return submission.exercise_map

    def _list_checked(self, notebook: Path) -> set[str]:
        try:
            checks = find_checks(cell.code for cell in read_cells(notebook))
        except NotebookError:
            return set()
        variables = {k: v for each in self.selection.handouts.values() for k, v in each.items()}
        names = (variables.get(text.rpartition(".")[2]) for text in checks.expressions)
        return checks.names | {name if isinstance(name, str) else ANY_EXERCISE for name in names}

    def _require_unambiguous(self, submissions: Sequence[Submission]) -> None:
        canvas_names = {s.learner.rpartition("_")[0] for s in submissions if s.platform == "Canvas"}
        doubtful_platforms = ["", "Canvas"] if _is_doubtful(canvas_names - {"anon"}) else [""]
        lines, depths = [], []
        for submission in (each for each in submissions if each.platform in doubtful_platforms):
            conflicts = self._find_conflicts(self._map_exercises(submission))
            for first, second, name in itertools.islice(conflicts, MAX_LISTED):
                paths = " and ".join(submission.format_path(path) for path in (first, second))
                lines.append(f"  {paths} both check {name}")
                depths.append(submission.depth + _count_shared_parts(first, second))
        if lines:
            depth = max(submission.depth for submission in submissions)
            raise LayoutError(
                "\n".join(["Nothing was graded: these may be different learners' work.", *lines])
                + f"\nAdd --depth {min(depth, *depths)} if each pair is one learner's, or --depth "
                f"{min(depths) + 1} if the learners are at that level.\nIf only some are "
                "learners, move those beside the other submissions."
            )

    def _find_conflicts(self, exercise_map: ExerciseMap) -> Iterator[tuple[Path, Path, str]]:
        """Yield each two paths that check one exercise and may be two people's, and its name."""
        for first, second in itertools.combinations(sorted(exercise_map), 2):
            shared = _find_shared(exercise_map[first], exercise_map[second])
            if shared and not self._has_one_author(first, second, exercise_map):
                yield first, second, shared

    def _has_one_author(self, first: Path, second: Path, paths: Iterable[Path]) -> bool:
        """Return whether the layout of `paths` shows that `first` and `second` are one person's."""
        if first.parent == second.parent and NOTEBOOK_SUFFIX.search(first.name):
            return {first.name, second.name} <= self.lesson_names
        start = _count_shared_parts(first, second)
        tails = (Path(str(path).replace(EXTRACTED, "")).parts[start:] for path in (first, second))
        outer, inner = sorted(tails, key=len)
        if inner[-len(outer) :] == outer:  # a copy in a subdirectory, such as zh/, or an archive
            return True
        ancestors = set(first.parents) & set(second.parents)
        return self._is_course_copy(path.name for path in paths if path.parent in ancestors)


def _count_shared_parts(first: Path, second: Path) -> int:
    return len(Path(os.path.commonpath([first, second])).parts)


def _is_doubtful(canvas_names: Collection[str]) -> bool:
    """`hw_2026_101_amy.ipynb` has the form of a Canvas name, but a class has several names."""
    return len(canvas_names) == 1 or any(re.search(r"\d", name) for name in canvas_names)


def _find_shared(first: set[str], second: set[str]) -> str | None:
    """Return an exercise that both sets may name, or None."""
    if first and second and ANY_EXERCISE in first | second:
        return min((first | second) - {ANY_EXERCISE}, default="an exercise")
    return min(first & second, default=None)


def _is_entry(path: Path) -> bool:
    return path.is_dir() or is_archive(path) or is_notebook(path)


def _get_stem(path: Path) -> str:
    name = decode_name(path.name)
    suffix = archives.ARCHIVE_SUFFIX.search(name) or NOTEBOOK_SUFFIX.search(name)
    return name if path.is_dir() else name[: suffix.start()] if suffix else Path(name).stem


def _match_platforms(
    names: dict[Path, str], is_above_class: bool
) -> dict[Path, tuple[str, str, dict[str, str]]]:
    """Return the platform, the learner and the fields of each of `names` that a platform made."""
    matches, canvas_names = {}, defaultdict(set)
    for (path, name), platform in itertools.product(names.items(), _PLATFORM_PATTERNS):
        match = re.fullmatch(_PLATFORM_PATTERNS[platform], name)
        if match and path not in matches and (platform == "Moodle" or not path.is_dir()):
            fields = match.groupdict("")
            if platform == "Canvas":
                fields["learner"] = f"{fields['name']}_{fields['id']}".removeprefix("_")
                canvas_names[fields["id"]].add(fields["name"])
            matches[path] = platform, fields["learner"], fields
    # In Canvas an ID has one name. If --depth says so, doubtful names are not Canvas's either.
    is_canvas = all(len(each) == 1 for each in canvas_names.values())
    is_canvas &= not (is_above_class and _is_doubtful(set().union(*canvas_names.values()) - {""}))
    return {path: found for path, found in matches.items() if is_canvas or found[0] != "Canvas"}


def _add_part(submission: Submission, path: Path, fields: dict[str, str]) -> None:
    file_name = fields.get("file", "")
    name = file_name if file_name[:1] not in ("", ".") else decode_name(path.name)
    submission.parts.append(Part(path, name, fields.get("attempt", "")))
    if fields.get("late") and not submission.notes:
        submission.notes.append(_("marked LATE by Canvas"))


def _assign_unique_names(submissions: Sequence[Submission]) -> None:
    # Blackboard puts the assignment's title before every user name.
    titled = [each for each in submissions if each.platform == "Blackboard"]
    title = os.path.commonprefix([each.learner for each in titled])
    for submission in submissions:
        if submission.platform == "Blackboard":
            submission.learner = submission.learner[title.rfind("_") + 1 :]
        elif submission.platform == "Moodle" and submission.parts[0].path.is_dir():
            submission.learner = decode_name(submission.parts[0].path.name)
    counts = Counter(each.learner for each in submissions)
    for submission in submissions:
        if counts[submission.learner] > 1:
            submission.learner = submission.location + submission.learner
