"""Grouping and ordering of a directory's image files into scans, by the numbers in their names."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import pairwise

from ubix_engine.io.geometry import find_grid_indices
from ubix_engine.io.paths import InputPath, sort_by_name
from ubix_engine.io.series import MIN_STACK_SIZE

type FileGroup = list[InputPath]
type DissimilarityFunction = Callable[[list[tuple[InputPath, InputPath]]], float]

# A number, or a hexadecimal code such as HEYEX's 6183B9D0, which also changes from file to file.
_FIELD = re.compile(r"(?<![a-z\d])(?=[a-f]*\d)[a-f\d]{6,}(?![a-z\d])|\d+", re.ASCII)
_NON_BSCAN_PREFIX = re.compile(r"(?<![a-z])(visit|v|patient|p|eye|t|month|week|day|ch|channel)[\s_.-]*$")
_EYE = re.compile(r"(?<![a-z])(od|os|right|left)(?![a-z])")


def group_numbered_files(paths: Sequence[InputPath], measure_dissimilarity: DissimilarityFunction) -> list[FileGroup]:
    """Return the groups of ``paths`` whose names differ only in the B-scan number, each in B-scan order.

    If two fields could be that number, ``measure_dissimilarity`` compares the images that each would make adjacent.
    If the names are not numbered, they are grouped by eye. Files that fit no group are omitted.
    """
    paths = sort_by_name(paths)
    families = group_paths(paths, create_family_key(paths, lambda stem: _FIELD.sub("#", stem)))
    groups = [group for family in families for group in _NameFamily(family).split(measure_dissimilarity)]
    groups = filter_short_groups(groups, len(paths)) or group_paths(paths, _find_eye_word)
    rank_by_path = {path: rank for rank, path in enumerate(paths)}
    return sorted(groups, key=lambda group: min(rank_by_path[path] for path in group))


def extract_number_sequences(paths: Sequence[InputPath]) -> list[list[int]]:
    """Return, for each number that all the names have, its value in each name. The last number comes first."""
    numbers_by_file = [re.findall(r"\d{1,18}", path.stem) for path in paths]
    field_count = min(map(len, numbers_by_file))
    fields = (*range(-1, -field_count - 1, -1), 0) if field_count else ()
    return [[int(numbers[field]) for numbers in numbers_by_file] for field in fields]


def create_family_key(
    paths: Sequence[InputPath], mask_numbers: Callable[[str], str]
) -> Callable[[InputPath], Hashable]:
    """Return a key function that is equal for names that match after ``mask_numbers``, ignoring case and separators.

    The suffix is part of the key only if ``paths`` contain the same name in two formats.
    """
    has_two_formats = len({path.stem.casefold() for path in paths}) < len(paths)

    def get_family_key(path: InputPath) -> Hashable:
        template = re.sub(r"[\s_.-]", "", mask_numbers(path.stem.casefold()))
        return template, path.suffix.lower() if has_two_formats else ""

    return get_family_key


def group_paths(paths: Iterable[InputPath], key: Callable[[InputPath], Hashable]) -> list[FileGroup]:
    """Group ``paths`` by ``key``, keeping their order."""
    groups = defaultdict(list)
    for path in paths:
        groups[key(path)].append(path)
    return list(groups.values())


def filter_short_groups(groups: list[FileGroup], file_count: int) -> list[FileGroup]:
    """Drop the groups that are too short for a scan. Return none if that drops most of the ``file_count`` files."""
    min_length = MIN_STACK_SIZE if max(map(len, groups)) >= MIN_STACK_SIZE else 2
    groups = [group for group in groups if len(group) >= min_length]
    return groups if 2 * sum(map(len, groups)) >= file_count else []


class _NameFamily:
    """Files whose names differ only in their numeric fields. A field is identified by its index in the name."""

    def __init__(self, paths: FileGroup) -> None:
        self._paths = paths
        self._values = {path: [value.lstrip("0") for value in _FIELD.findall(path.stem.casefold())] for path in paths}
        self._value_counts = [Counter(values) for values in zip(*self._values.values(), strict=False)]
        self._varying_fields = [field for field, counts in enumerate(self._value_counts) if len(counts) > 1]
        prefixes = _FIELD.split(paths[0].stem.casefold())
        self._labeled_fields = [field for field in self._varying_fields if _NON_BSCAN_PREFIX.search(prefixes[field])]

    def split(self, measure_dissimilarity: DissimilarityFunction) -> list[FileGroup]:
        """Split by the fields that stand for a patient, an eye or a visit, and sort by the B-scan number."""
        counts = self._value_counts
        fields = [field for field in self._varying_fields if all(re.fullmatch(r"\d{0,18}", v) for v in counts[field])]
        fields = [field for field in fields if field not in self._labeled_fields] or fields
        fields = [field for field in fields if _is_regular_sequence(counts[field])] or fields
        if not fields:
            return self._group_by_other_fields(None)
        last_field, most_varied_field = fields[-1], max(fields, key=lambda field: len(counts[field]))
        is_unique = len(counts[most_varied_field]) == len(self._paths)
        if last_field == most_varied_field or len(counts[last_field]) < MIN_STACK_SIZE or is_unique:
            return self._group_by_other_fields(most_varied_field)
        return min(
            map(self._group_by_other_fields, (last_field, most_varied_field)),
            key=lambda groups: measure_dissimilarity([pair for group in groups for pair in pairwise(group)]),
        )

    def _group_by_other_fields(self, bscan_field: int | None) -> list[FileGroup]:
        fields = self._find_scan_fields(bscan_field)
        groups = group_paths(self._paths, lambda path: tuple(self._values[path][field] for field in fields))
        if bscan_field is None:
            return groups
        return [sorted(group, key=lambda path: int(self._values[path][bscan_field] or 0)) for group in groups]

    def _find_scan_fields(self, bscan_field: int | None) -> list[int]:
        """Return the fields that distinguish scans. One that rarely repeats is a time or a serial number."""
        counts, other_fields = self._value_counts, [field for field in self._varying_fields if field != bscan_field]
        if bscan_field is None or len(counts[bscan_field]) < len(self._paths):
            return [field for field in other_fields if 2 * len(counts[field]) <= len(self._paths)]
        # Numbering that continues across two scans resembles one scan with a timestamp in its names.
        fields = [field for field in other_fields if min(counts[field].values()) >= 2 * MIN_STACK_SIZE]
        if fields == other_fields:
            return fields
        leading_fields = [field for field in fields if field < bscan_field and field + 1 not in other_fields]
        return [field for field in fields if field in self._labeled_fields or field in leading_fields]


def _is_regular_sequence(values: Iterable[str]) -> bool:
    """Return whether ``values`` are evenly spaced and enough for a scan, unlike serial codes and times."""
    numbers = sorted(int(value or 0) for value in values)
    return len(numbers) >= MIN_STACK_SIZE and find_grid_indices(numbers) is not None


def _find_eye_word(path: InputPath) -> str | None:
    return match[1] if (match := _EYE.search(path.stem.casefold())) else None
