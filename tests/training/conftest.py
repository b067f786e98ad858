import pytest
from PIL import Image

from ubix_engine.scan.demo import BLINK_INDICES, FLIPPED_INDICES
from ubix_training.models import mobilenet


@pytest.fixture(scope="session")
def toy_directory(tmp_path_factory, demo):
    """A toy data set cut from the demo, only to exercise the machinery."""
    folder = tmp_path_factory.mktemp("data")
    groups = {"normal": range(12), "drusen": range(45, 51), "neovascular": range(57, 63), "other_dme": range(84, 90)}
    lines = ["path,scanner,patient,split,label"]
    for label, indices in groups.items():
        for index in set(indices) - {*BLINK_INDICES, *FLIPPED_INDICES}:
            Image.fromarray(demo.pixels[index]).resize((384, 320)).save(folder / f"{index}.png")
            lines.append(f"{index}.png,Toy,p{index},{('train', 'val', 'test')[index % 3]},{label}")
    (folder / "index.csv").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="module")
def small_backbone():
    """Reduce MobileNet to its four strided blocks, which makes training and export several times faster."""
    strided_blocks = tuple(blocks[:1] for blocks in mobilenet._STAGES if blocks[0].stride == 2)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(mobilenet, "_STAGES", strided_blocks)
        yield
