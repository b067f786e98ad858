"""Generated sequences of actions. The oracle uses only the text that the service has output, not the policy's code."""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.record.conftest import (
    ANONYMOUS,
    DOE,
    ROE,
    add_analyzed_scan,
    open_history,
    read_rows,
    save_grade,
)
from ubix_viewer.export.record_tables import write_gradings_table
from ubix_viewer.records.adjudication import GradingComparison
from ubix_viewer.records.database import RecordDatabase
from ubix_viewer.records.gradings import (
    Grader,
)
from ubix_viewer.services.reading_centre import ReadingCentreService
from ubix_viewer.services.record_service import RecordService

# By file: the pixel seed and the stated patient. Three files have equal pixels.
FILES = {"doe": (0, DOE), "copy": (0, ANONYMOUS), "roe": (0, ROE), "visit": (1, DOE)}
GRADER_NAMES = ("Ann", "Ben", "Cy")
MODEL_RESULT = "Mild, 90%"
IDENTITY_TEXTS = ("Doe", "Roe", "/scans", "1950-02-03")

file_names = st.sampled_from(sorted(FILES))
graders = st.builds(Grader, st.sampled_from(GRADER_NAMES), st.sampled_from([True, True, False]), st.booleans())


class MaskingMachine(RuleBasedStateMachine):
    """Every grade and note is a unique token, so its occurrence in an output shows whose it is and on which scan."""

    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.records = RecordService(RecordDatabase(Path(self.directory.name, "reviews.sqlite")))
        self.scan_ids = {name: add_analyzed_scan(self.records, *FILES[name]).scan.id for name in FILES}
        self.grade_tokens, self.note_tokens = {}, {}  # token: (file name, grader name)
        self.current_grades = defaultdict(str)  # by (file name, grader name)
        self.blind_grades = {}  # by (file name, grader name)
        self.exposed = set()  # of (pixel seed, grader name)

    def teardown(self):
        self.records.close()
        self.directory.cleanup()

    def open_file(self, file_name):
        history = open_history(self.records, *FILES[file_name])
        assert history.scan.id == self.scan_ids[file_name]
        return history

    def check_output(self, file_name, content, grader):
        """Check what was output about ``file_name`` to ``grader``, who is ``None`` if unknown, and note exposures."""
        text = json.dumps(msgspec.to_builtins(content, str_keys=True))
        grades = [owner for token, owner in self.grade_tokens.items() if token in text]
        notes = [owner for token, owner in self.note_tokens.items() if token in text]
        assert {owner_file for owner_file, _ in (*grades, *notes)} <= {file_name}
        if file_name == "copy":
            assert "Doe" not in text
        for viewer in [grader.name] if grader else GRADER_NAMES:
            if MODEL_RESULT in text or any(author != viewer for _, author in grades):
                self.exposed.add((FILES[file_name][0], viewer))
        if grader and grader.blinded and not self.current_grades[file_name, grader.name]:
            assert MODEL_RESULT not in text
            assert {author for _, author in (*grades, *notes)} <= {grader.name}
        if grader and grader.hide_names:
            assert not [identity for identity in IDENTITY_TEXTS if identity in text]
            assert {author for _, author in notes} <= {grader.name}

    @initialize(grader=graders)
    def start_with_a_graded_scan(self, grader):
        self.records.set_grader(Grader("Ann", blinded=True))
        self.write_note("doe")
        self.give_grade("doe")
        self.records.set_grader(grader)

    @rule(grader=graders)
    def select_grader(self, grader):
        self.records.set_grader(grader)

    @rule()
    def restart(self):
        self.records.close()
        grader, self.records = self.records.grader, RecordService(RecordDatabase(self.records.database.path))
        self.records.select_grader(grader.name)
        assert self.records.grader == grader

    @rule(file_name=file_names)
    def display_scan(self, file_name):
        self.check_output(file_name, self.records.disclose(self.open_file(file_name)), self.records.grader)

    @rule(file_name=st.just("doe") | file_names)
    def hand_over(self, file_name):
        next_grader = Grader(GRADER_NAMES[GRADER_NAMES.index(self.records.grader.name) - 1], blinded=True)
        view = self.records.disclose(self.open_file(file_name))
        self.check_output(file_name, view, self.records.grader)
        self.records.set_grader(next_grader)
        self.records.record_handover(view)
        self.check_output(file_name, view, Grader(next_grader.name))

    @rule(file_name=file_names)
    def display_patient(self, file_name):
        file_names_by_id = {scan_id: name for name, scan_id in self.scan_ids.items()}
        for view in self.records.load_patient_views(self.scan_ids[file_name]):
            self.check_output(file_names_by_id[view.scan.id], view, self.records.grader)

    @rule()
    def export_gradings(self):
        write_gradings_table(path := Path(self.directory.name, "table.csv"), ReadingCentreService(self.records))
        for file_name, scan_id in self.scan_ids.items():
            rows = [row for row in read_rows(path) if row["case"].endswith(scan_id[:8].upper())]
            self.check_output(file_name, rows, self.records.grader)

    @rule(file_name=file_names)
    def run_command_without_grader(self, file_name):
        self.records.write_queue.flush()
        command = RecordService(RecordDatabase(self.records.database.path, read_only=True), is_unattributed=True)
        self.check_output(file_name, command.disclose(open_history(command, *FILES[file_name])), None)

    @rule(file_name=file_names)
    def write_note(self, file_name):
        token = f"<note {len(self.note_tokens)}>"
        self.note_tokens[token] = file_name, self.records.grader.name
        self.records.update_grading(self.open_file(file_name), note=token)

    @rule(file_name=file_names)
    def give_grade(self, file_name):
        token, owner = f"<grade {len(self.grade_tokens)}>", (file_name, self.records.grader.name)
        self.grade_tokens[token], self.current_grades[owner] = owner, token
        model_fields = {"model_fingerprint": "m", "model_result": MODEL_RESULT}
        history = save_grade(self.records, self.open_file(file_name), token, **model_fields)
        grading = history.get_grading(self.records.grader)
        if (FILES[file_name][0], grading.grader) in self.exposed:
            assert not grading.is_blind
        elif not self.exposed:
            assert grading.is_blind
        if grading.is_blind and not grading.is_adjudication:
            self.blind_grades[owner] = token

    @invariant()
    def check_that_exposures_are_recorded(self):
        for file_name, history in zip(FILES, self.records.load_histories([*self.scan_ids.values()]), strict=True):
            if (FILES[file_name][0], self.records.grader.name) in self.exposed:
                assert not self.records.would_be_blind(history)

    @invariant()
    def check_that_blind_grades_count(self):
        for (file_name, grader_name), token in self.blind_grades.items():
            [history] = self.records.load_histories([self.scan_ids[file_name]])
            masked_gradings = GradingComparison.from_versions(history.versions).masked_gradings
            assert [grading.grade for grading in masked_gradings if grading.grader == grader_name] == [token]


TestMaskingSequences = MaskingMachine.TestCase
TestMaskingSequences.settings = settings(settings.get_profile("seeded"), max_examples=30, stateful_step_count=25)
