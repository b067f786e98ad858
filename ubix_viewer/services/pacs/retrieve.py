"""Retrieval of a study into a directory, which appears only when it holds every scan."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pydicom import uid
from pydicom.filereader import read_file_meta_info

from ubix_viewer.records.database import get_data_directory
from ubix_viewer.records.pacs_cache import get_pacs_cache_directory
from ubix_viewer.services.pacs.association import open_association
from ubix_viewer.services.pacs.config import PacsConfig, PacsError
from ubix_viewer.services.pacs.query import STUDY_ROOT_FIND, ListedInstance, Study, list_instances
from ubix_viewer.services.pacs.sop_classes import SCAN_CLASSES
from ubix_viewer.services.pacs.store_handler import INSTANCE_FILE_PATTERN, StoreHandler, get_instance_path, hash_uid
from ubix_viewer.services.pacs.transfer import InstanceTransfer, RetrievalProgress

_STAGING_PREFIX = ".ubix-fetching-"
_MAX_STAGING_AGE_S = 24 * 3600


class NoScansError(PacsError):
    """The study has no tomogram and no screen capture."""

    def __init__(self) -> None:
        super().__init__("The PACS holds no OCT images for this study.")


@dataclass(frozen=True)
class RetrievedStudy:
    """A study on disk. `skipped_count` counts the photographs and other non-scans that the PACS could not send."""

    study: Study
    directory: Path
    files: tuple[Path, ...]
    skipped_count: int = 0


def retrieve_study(
    config: PacsConfig,
    study: Study,
    output_directory: Path | None = None,
    on_poll: Callable[[RetrievalProgress], object] | None = None,
) -> RetrievedStudy:
    """Retrieve `study` into a subdirectory of `output_directory`, which defaults to the patient's private cache.

    Instances that are already there are not requested, and those that the PACS no longer lists are deleted.
    """
    on_listing_poll = partial(on_poll, RetrievalProgress()) if on_poll else None
    with open_association(config, [STUDY_ROOT_FIND], on_listing_poll) as association:
        instances = list_instances(association, study)
    if not any(instance.may_be_scan for instance in instances):
        raise NoScansError
    if not output_directory:
        get_data_directory(create=True)
    directory = (output_directory or get_pacs_cache_directory(study.patient)) / hash_uid(study.uid)
    requested_uids = {each.uid for each in instances if not get_instance_path(directory, each.uid).is_file()}
    skipped_count = 0
    if requested_uids:
        with _stage_files(directory) as staging_directory:
            store_handler = StoreHandler(study, requested_uids, staging_directory)
            transfer = InstanceTransfer(config, study, instances, store_handler, on_poll)
            try:
                transfer.receive_instances()
                sop_classes = _read_sop_classes(instances, directory) | _read_sop_classes(instances, staging_directory)
                undelivered = [instance for instance in instances if instance.uid in store_handler.pending_uids]
                if missing_scan := _find_missing_scan(undelivered, sop_classes):
                    raise PacsError(transfer.describe_failure(missing_scan))
            except PacsError as error:
                counts = f"{len(requested_uids) - len(store_handler.pending_uids)} of {len(requested_uids)}"
                raise PacsError(f"{error} The study is incomplete ({counts} files), and was not kept.") from error
            if sop_classes.isdisjoint(SCAN_CLASSES):
                raise NoScansError
            skipped_count = len(undelivered)
    files = _list_stored_files(instances, directory)
    for withdrawn_path in set(directory.glob(INSTANCE_FILE_PATTERN)).difference(files):
        withdrawn_path.unlink(missing_ok=True)  # it may have been filed under the wrong patient
    return RetrievedStudy(study, directory, tuple(files), skipped_count)


def _find_missing_scan(undelivered: Sequence[ListedInstance], stored_classes: set[str]) -> ListedInstance | None:
    """Return an instance that the study needs: a possible tomogram or, in a study without one, a possible capture."""
    has_tomogram = uid.OphthalmicTomographyImageStorage in stored_classes
    return next((each for each in undelivered if (each.may_be_tomogram if has_tomogram else each.may_be_scan)), None)


def _list_stored_files(instances: Sequence[ListedInstance], directory: Path) -> list[Path]:
    return [path for instance in instances if (path := get_instance_path(directory, instance.uid)).is_file()]


def _read_sop_classes(instances: Sequence[ListedInstance], directory: Path) -> set[str]:
    return {read_file_meta_info(path).MediaStorageSOPClassUID for path in _list_stored_files(instances, directory)}


@contextmanager
def _stage_files(directory: Path) -> Iterator[Path]:
    """Yield a private directory, hidden from the file readers, whose files move to `directory` on success."""
    try:
        directory.parent.mkdir(0o700, parents=True, exist_ok=True)
        for stale_directory in directory.parent.glob(f"{_STAGING_PREFIX}*"):
            with suppress(OSError):
                if time.time() - stale_directory.stat().st_mtime > _MAX_STAGING_AGE_S:
                    shutil.rmtree(stale_directory)
        with TemporaryDirectory(prefix=_STAGING_PREFIX, dir=directory.parent, ignore_cleanup_errors=True) as name:
            yield (staging_directory := Path(name))
            if directory.exists():
                for path in staging_directory.iterdir():
                    path.replace(directory / path.name)
            else:
                staging_directory.rename(directory)
    except OSError as error:
        raise PacsError(f"Could not write to {directory.parent}: {error.strerror}.") from error
