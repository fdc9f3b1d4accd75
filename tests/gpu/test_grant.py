"""Which of a container's cards a stage gets when ci-lib itself is confined to some, as in a Slurm job."""

import pytest

from ci_lib.errors import ConfigurationFault, MissingGpu
from ci_lib.gpu.grant import granted_in_container
from ci_lib.gpu.listing import ToolNotInstalled
from ci_lib.gpu.vendors import VENDORS
from ci_lib.system.cancellation import Deadline
from tests.support.gpus import fake_tool, path_with, rocminfo_text

AMD = VENDORS["amd"]
THREE_CARDS = rocminfo_text("gfx90a", "gfx90a", "gfx90a")
LAST_CARD_ALONE = rocminfo_text("gfx90a", uuid="GPU-00000000000000a2")
THREE_WITHOUT_UUID = rocminfo_text("gfx90a", "gfx90a", "gfx90a", uuid="GPU-XX")


@pytest.fixture
def granted(tmp_path, monkeypatch):
    """Returns the positions in the container. The host's rocminfo prints `on_host`, or is missing if that is None."""

    def find(on_host, in_container=THREE_CARDS, **variables):
        if on_host is None:
            monkeypatch.setattr("ci_lib.gpu.grant.host_cards", lambda *_: ToolNotInstalled())
        else:
            monkeypatch.setenv("PATH", path_with(fake_tool(tmp_path / "host", "rocminfo", on_host)))
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return [card.index for card in granted_in_container(AMD, AMD.read(0, in_container), Deadline())]

    return find


@pytest.mark.parametrize(
    "variables",
    [{"SLURM_JOB_ID": "7", "ROCR_VISIBLE_DEVICES": "0"}, {"SLURM_JOB_ID": "7"}, {"HIP_VISIBLE_DEVICES": "0"}],
)
def test_the_card_that_the_host_sees_is_found_in_the_container_by_its_uuid(granted, variables):
    assert granted(LAST_CARD_ALONE, **variables) == [2]


def test_a_job_that_was_granted_no_card_gets_none(granted):
    with pytest.raises(MissingGpu):
        granted(rocminfo_text(), SLURM_JOB_ID="7")


def test_cards_without_a_uuid_are_matched_by_position_only_if_both_see_them_all(granted):
    assert granted(THREE_WITHOUT_UUID, THREE_WITHOUT_UUID, SLURM_JOB_ID="7", ROCR_VISIBLE_DEVICES="1") == [1]
    with pytest.raises(ConfigurationFault, match="Slurm has granted: the host sees 1 and the container 3"):
        granted(rocminfo_text("gfx90a", uuid="GPU-XX"), THREE_WITHOUT_UUID, ROCR_VISIBLE_DEVICES="0")


@pytest.mark.parametrize(
    ("variables", "positions"),
    [
        ({"ROCR_VISIBLE_DEVICES": "1"}, [1]),
        ({"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "1", "ROCR_VISIBLE_DEVICES": "1"}, [1]),
        ({"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "2", "ROCR_VISIBLE_DEVICES": "GPU-00000000000000a2"}, [2]),
        ({"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "0,1,2"}, [0, 1, 2]),
    ],
)
def test_the_host_needs_no_tool_if_the_variables_leave_no_doubt(granted, variables, positions):
    assert granted(None, **variables) == positions


def test_a_confined_job_on_a_host_without_the_tool_is_refused(granted):
    with pytest.raises(ConfigurationFault, match="Install rocminfo on the host"):
        granted(None, SLURM_JOB_ID="7", SLURM_JOB_GPUS="2", ROCR_VISIBLE_DEVICES="0")


def test_a_stage_in_a_container_runs_on_the_granted_card(project, image, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", path_with(fake_tool(tmp_path / "host", "rocminfo", LAST_CARD_ALONE)))
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0")
    mount = {"source": str(fake_tool(tmp_path / "image", "rocminfo", THREE_CARDS)), "target": "/opt/rocm/bin"}
    stage = {
        "image": image,
        "container": {"network": "none", "mounts": [mount]},
        "gpu": {"vendor": "amd", "devices": [], "count": "all"},
        "run": '[ "$ROCR_VISIBLE_DEVICES" = 2 ]',
    }
    assert project.configure({"t": stage}).run().status == "passed"
