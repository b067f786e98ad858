import numpy as np
import pytest

from ubix_engine import UbixError, Volume
from ubix_engine.inference import BScanInput
from ubix_engine.model.scores import Scores
from ubix_training.calibration.bag_assembly import assemble_bag
from ubix_training.calibration.scored_split import ORIGINAL_VIEW, ScoredSplit
from ubix_training.data.dataset import LabelledScan
from ubix_training.data.layouts import load_dataset
from ubix_training.fitting.batches import sample_bags
from ubix_training.recipe import Recipe
from ubix_training.synthesis.artifacts import PAPER_ARTIFACTS, TRAINING_ARTIFACTS
from ubix_training.synthesis.canvas import to_canvas
from ubix_training.synthesis.views import BandFactory, create_view

HEADER = "path,patient,split,label\n"


def load_index(directory, text):
    (directory / "a.png").touch()
    (directory / "index.csv").write_text(text, "utf-8")
    return load_dataset(directory)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a.png,7,train,drusen",
        "\ufeffOur scans\r\n\r\nLabel;Path;Patient;Split;\r\n Drusen ;a.png;7;TRAIN;\r\n;;;;\r\n",
        "path\tpatient\tsplit\tlabel\na.png\t7\ttrain\tdrusen\na.png\t8\ttrain\tsuspected_neovascular",
    ],
)
def test_index_is_read_in_every_spreadsheet_format(tmp_path, text):
    assert load_index(tmp_path, text).cases == (LabelledScan("a.png", "7", "train", 1),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a.png,7,train,drusen\na.png,7,test,normal", "both test and train"),
        (HEADER + "a.png,7,train,wet", "line 2: label 'wet'"),
        (HEADER + "a.png,,train,normal", "line 2: the patient is empty"),
        (HEADER + "b.png,7,train,normal", "b.png is listed"),
        ("file,grade\n", "header row"),
    ],
)
def test_invalid_index_error_names_the_cause(tmp_path, text, message):
    with pytest.raises(UbixError, match=message):
        load_index(tmp_path, text)


def test_bag_has_the_stage_of_its_most_severe_case():
    stages = np.array([0, 0, 0, 1, 1, 2, 0, 2])
    bags, labels = sample_bags(stages, 50, np.random.default_rng(0))
    assert np.array_equal((bags * stages).max(axis=1), labels)
    assert set(labels) == {0, 1, 2}


@pytest.mark.parametrize("kind", [None, *TRAINING_ARTIFACTS])
def test_views_are_seeded_and_in_range(cube, kind):
    def band(seed):
        options = {"healthy": bool(seed % 2), "augmented": True, "corruption": TRAINING_ARTIFACTS.get(kind)}
        bscan_input = create_view(BScanInput(Volume(cube[5:6]), cube[5], 2000), np.random.default_rng(seed), **options)
        return BandFactory(Recipe().preprocessing).create_band(bscan_input)

    bands = np.array([band(seed) for seed in range(8)])
    assert -0.5 <= bands.min() < bands.max() <= 1.5
    assert np.array_equal(band(3), bands[3])


def test_unaugmented_band_equals_the_engine_input(ensemble, cube):
    bscan_input = create_view(
        BScanInput(Volume(cube), cube[5], 2000), np.random.default_rng(), healthy=False, augmented=False
    )
    scores = ensemble.runtime.score_bands([BandFactory(ensemble.manifest.preprocessing).create_band(bscan_input)])
    assert np.array_equal(scores.logits, ensemble.pipeline.run([bscan_input]).scores.logits)


def test_paper_artifacts_have_the_published_strengths(cube):
    image, rng = to_canvas(cube[5]), np.random.default_rng(0)
    blink = PAPER_ARTIFACTS["blink"](image, rng)
    assert (blink.mean(), blink.std()) == pytest.approx((np.median(image), image.std()), rel=0.05)
    assert (PAPER_ARTIFACTS["noise"](image, rng) - image).std() == pytest.approx(4 * image.std(), rel=0.02)
    light = PAPER_ARTIFACTS["shadow"](np.ones_like(image), rng)
    assert (light.min(), light.max()) == pytest.approx((0, 1))


@pytest.mark.parametrize("stage", [0, 1, 2, 3])
def test_mixed_bag_adds_milder_disease_of_one_patient_from_the_same_scanner(stage):
    cases = [LabelledScan("", f"{s}{i}{at}", "val", s, scanner=at) for s in range(4) for i in range(3) for at in "AB"]
    scores, rng = Scores.from_logits(np.zeros((len(cases), 1, 4))), np.random.default_rng(0)
    pool, milder = ScoredSplit(cases, np.arange(len(cases)), [ORIGINAL_VIEW], scores, scores.select_bscans), set()
    for _ in range(30):
        plain, mixed = (
            [cases[i] for i in assemble_bag(pool, 6 * stage, 25, [ORIGINAL_VIEW], rng, mixed=m)] for m in (False, True)
        )
        assert {case.stage for case in plain} == {0, stage}
        assert (len(mixed), max(case.stage for case in mixed), {case.scanner for case in mixed}) == (25, stage, {"A"})
        donated = [case for case in mixed if 0 < case.stage < stage]
        assert len({case.patient for case in donated}) <= 1
        assert len(donated) <= 0.6 * 25
        milder |= {case.stage for case in donated}
    assert milder == set(range(1, stage))
