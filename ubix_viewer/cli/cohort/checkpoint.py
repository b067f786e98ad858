"""The hidden file beside a CSV table, from which an interrupted command resumes."""

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from ubix_engine.atomic_write import translate_write_errors
from ubix_viewer.cli.cohort.jobs import AnalysisJob, JobResult
from ubix_viewer.cli.options import print_warning
from ubix_viewer.records.identity import hash_values
from ubix_viewer.records.scans import compute_file_stamp
from ubix_viewer.records.serialization import decode_entry, encode_entry


class Checkpoint:
    """A thread-safe log with one line per finished job: its key and its result. It is deleted on a normal exit."""

    def __init__(self, table_path: Path) -> None:
        self.table_path = table_path
        self.path = table_path.with_name(f".ubix-{hash_values(table_path.name)}.resume")
        self._offsets: dict[bytes, int] = {}
        self._lock = threading.Lock()
        with translate_write_errors(table_path):
            if not table_path.exists():  # deleting the table restarts the command
                self.path.unlink(missing_ok=True)
            self.path.touch(0o600)
            self._file = self.path.open("r+b")
            offset = 0
            for line in self._file:
                if line.endswith(b"\n"):
                    self._offsets[line.partition(b" ")[0]] = offset
                    offset += len(line)
            self._file.truncate(offset)  # drops a partly written last line

    def __enter__(self) -> Self:
        if self._offsets:
            print_warning(f"resuming {self.table_path}; finished scans: {len(self._offsets)}. To restart, delete it.")
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._lock, suppress(OSError):
            self._file.close()
        with suppress(OSError):
            if error_type and self.path.stat().st_size:
                print_warning(f"{self.table_path} is not finished. Run the same command again to resume.")
            else:
                self.path.unlink()

    def load_result(self, job: AnalysisJob, job_key: bytes) -> JobResult | None:
        """Return the result saved under `job_key`, or None if there is none or it lacks an output that `job` needs."""
        if job_key not in self._offsets:
            return None
        with self._lock, translate_write_errors(self.path):
            self._file.seek(self._offsets[job_key])
            line = self._file.readline()
        with suppress(ValueError, msgspec.ValidationError):
            result = decode_entry(line.partition(b" ")[2].decode(), JobResult)
            if (result.json or not job.options.include_json) and all(map(os.path.exists, result.layer_paths)):
                return result
        return None

    def save_result(self, job_key: bytes, result: JobResult) -> None:
        """Append `result` under `job_key`, and flush it."""
        with self._lock, translate_write_errors(self.path):
            self._file.seek(0, os.SEEK_END)
            self._file.write(job_key + b" " + encode_entry(result).encode() + b"\n")
            self._file.flush()


def compute_job_key(job: AnalysisJob) -> bytes:
    """Return a hash of the scan's files, the model and the options, so that a stale result is never loaded."""
    options, info = job.options, job.series.info
    model_key = (options.software_version, options.fingerprint, options.settings, options.device)
    output_key = (options.include_legacy_decodings, options.layers_directory, job.output_stem)
    return hash_values(*model_key, *output_key, info.source, info.series, info.label, compute_file_stamp(info)).encode()
