"""Reading what the vendors' tools print."""

import pytest

from ci_lib.config.gpus import Gpu
from ci_lib.errors import ConfigurationFault, MissingGpu, NodeFault, PermissionDenied
from ci_lib.gpu.selection import require_suitable_cards
from ci_lib.gpu.vendors import VENDORS
from tests.support.gpus import rocminfo_text

AMD, NVIDIA = VENDORS["amd"], VENDORS["nvidia"]
KFD = "ROCk module is loaded\nUnable to open /dev/kfd read-write: {}\nci is not member of the video group\n"
TWO_NVIDIA = "0, GPU-aaaa-1, Card, Large, 9.0, 550.1, 41\n1, GPU-bbbb-2, Next card, 10.0, 550.1, [N/A]\n"


def test_amd_cards_are_the_gpu_agents_each_counted_once():
    cards = AMD.read(0, rocminfo_text("gfx90a", "gfx942"))
    assert [(c.index, c.arch, c.model) for c in cards] == [
        (0, "gfx90a", "Synthetic GPU"),
        (1, "gfx942", "Synthetic GPU"),
    ]
    assert [card.uuid for card in cards] == ["GPU-00000000000000a0", "GPU-00000000000000a1"]


@pytest.mark.parametrize("uuid", [None, "GPU-XX", "GPU-0000000000000000"])
def test_a_uuid_that_tells_no_card_from_another_is_dropped(uuid):
    cards = AMD.read(0, rocminfo_text("gfx906", "gfx906", uuid=uuid))
    assert [(card.index, card.uuid) for card in cards] == [(0, None), (1, None)]


def test_an_empty_marketing_name_does_not_swallow_the_next_line():
    [card] = AMD.read(0, rocminfo_text("gfx90a").replace("Synthetic GPU", ""))
    assert (card.arch, card.model) == ("gfx90a", "")


def test_nvidia_compute_capabilities_become_architectures():
    cards = NVIDIA.read(0, TWO_NVIDIA)
    assert [(c.arch, c.model, c.uuid) for c in cards] == [
        ("sm_90", "Card, Large", "GPU-aaaa-1"),
        ("sm_100", "Next card", "GPU-bbbb-2"),
    ]


@pytest.mark.parametrize("status", [0, 1])
@pytest.mark.parametrize(
    ("vendor", "text", "kind", "message"),
    [
        (AMD, "ROCk module is NOT loaded, possibly no GPU devices", MissingGpu, "driver is not loaded"),
        (AMD, KFD.format("No such file or directory"), MissingGpu, "no such file"),
        (AMD, KFD.format("Permission denied"), PermissionDenied, "permission denied"),
        (AMD, KFD.format("Invalid argument"), NodeFault, "invalid argument"),
        (AMD, KFD.format("Cannot allocate memory"), NodeFault, "cannot allocate memory"),
        (AMD, rocminfo_text("gfx90a") + "HSA_STATUS_ERROR_OUT_OF_RESOURCES: no", NodeFault, "OUT_OF_RESOURCES"),
        (NVIDIA, "No devices were found", MissingGpu, "No devices"),
        (NVIDIA, "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", MissingGpu, "driver"),
        (NVIDIA, "Failed to initialize NVML: Driver/library version mismatch", NodeFault, "mismatch"),
        (NVIDIA, "0, GPU-aaaa, Card, 9.0, 550.1, ERR!", NodeFault, "ERR!"),
        (NVIDIA, "0, GPU-aaaa, Card, 9.0, 550.1, [GPU requires reset]", NodeFault, "requires reset"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "",
)
def test_a_broken_gpu_is_refused_whatever_the_exit_status(vendor, text, kind, message, status):
    with pytest.raises(NodeFault, match=message) as caught:
        vendor.read(status, text)
    assert caught.type is kind


@pytest.mark.parametrize(("vendor", "text"), [(AMD, rocminfo_text()), (AMD, ""), (NVIDIA, "")], ids=["cpu", "a", "n"])
def test_a_list_without_a_gpu_is_refused(vendor, text):
    with pytest.raises(MissingGpu, match="lists no GPU"):
        vendor.read(0, text)


@pytest.mark.parametrize(("vendor", "text"), [(AMD, rocminfo_text("gfx90a")), (NVIDIA, TWO_NVIDIA)], ids=["a", "n"])
def test_a_tool_that_crashes_after_listing_cards_is_a_fault(vendor, text):
    with pytest.raises(NodeFault, match="status 139"):
        vendor.read(139, text)


@pytest.mark.parametrize(("arch", "index"), [("sm_90", 0), ("sm_90a", 0), ("90", 0), ("9.0", 0), ("sm_100", 1)])
def test_an_nvidia_architecture_has_several_spellings(arch, index):
    [card] = require_suitable_cards(NVIDIA, NVIDIA.read(0, TWO_NVIDIA), Gpu(vendor="nvidia", arch=arch), {})
    assert card.index == index


def test_the_start_of_an_architecture_is_not_that_architecture():
    with pytest.raises(MissingGpu, match="needs 1 x gfx90, but this machine has 1 x gfx90a"):
        require_suitable_cards(AMD, AMD.read(0, rocminfo_text("gfx90a")), Gpu(vendor="amd", arch="gfx90"), {})


@pytest.mark.parametrize(
    ("variables", "left"),
    [
        ({"ROCR": "2,0"}, [2, 0]),
        ({"ROCR": "1,7,2"}, [1]),
        ({"ROCR": "GPU-00000000000000a2"}, [2]),
        ({"ROCR": "1,2", "HIP": "1"}, [2]),
        ({"ROCR": "1,2", "CUDA": "0"}, [1]),
        ({"HIP": "2", "CUDA": "1"}, [2]),
    ],
)
def test_amd_cards_are_hidden_as_hip_hides_them(variables, left, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", value)
    cards = require_suitable_cards(AMD, AMD.read(0, rocminfo_text(*["gfx90a"] * 3)), Gpu(vendor="amd"), {})
    assert [card.index for card in cards] == left


@pytest.mark.parametrize("value", ["", "-1", "GPU-"])
def test_the_variable_that_hides_every_card_is_named(value):
    with pytest.raises(MissingGpu, match="; CUDA_VISIBLE_DEVICES hides 2"):
        require_suitable_cards(
            NVIDIA, NVIDIA.read(0, TWO_NVIDIA), Gpu(vendor="nvidia"), {"CUDA_VISIBLE_DEVICES": value}
        )


def test_cards_that_rocminfo_lists_count_although_it_warns_of_the_module():
    text = rocminfo_text("gfx906").replace("is loaded", "is NOT loaded, possibly no GPU devices")
    assert [card.arch for card in AMD.read(0, text)] == ["gfx906"]


def test_the_warning_about_the_module_does_not_make_a_broken_gpu_a_missing_one():
    text = "ROCk module is NOT loaded\nAble to open /dev/kfd read-write\nHSA_STATUS_ERROR_OUT_OF_RESOURCES\n"
    with pytest.raises(NodeFault) as caught:
        AMD.read(1, text)
    assert caught.type is NodeFault


def test_a_driver_version_is_not_taken_for_a_compute_capability_that_is_unknown():
    [card] = NVIDIA.read(0, "0, GPU-aaaa, Odd card, [N/A], 550.54, 40\n")
    assert (card.model, card.arch) == ("Odd card", "unknown")


@pytest.mark.parametrize(("vendor", "arch"), [(AMD, "sm_90"), (AMD, "gxf90a"), (NVIDIA, "H100"), (NVIDIA, "gfx90a")])
def test_an_architecture_that_no_card_could_have_is_a_mistake_in_the_configuration(vendor, arch):
    cards = vendor.read(0, rocminfo_text("gfx90a") if vendor is AMD else TWO_NVIDIA)
    with pytest.raises(ConfigurationFault, match=f"'{arch}', which is no architecture"):
        require_suitable_cards(vendor, cards, Gpu(vendor=vendor.name, arch=arch), {})


def test_slurms_copy_of_a_grant_for_cuda_hides_no_further_amd_card(monkeypatch):
    for name in "SLURM_JOB_ID", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES":
        monkeypatch.setenv(name, "2")
    [card] = require_suitable_cards(AMD, AMD.read(0, rocminfo_text(*["gfx90a"] * 3)), Gpu(vendor="amd"), {})
    assert card.index == 2


@pytest.mark.parametrize(("text", "kind"), [("HSA_STATUS_ERROR", ConfigurationFault), (rocminfo_text(), MissingGpu)])
def test_a_fault_under_wsl_says_what_rocm_needs_there(text, kind, monkeypatch):
    monkeypatch.setattr("ci_lib.gpu.amd._is_under_wsl", lambda: True)
    with pytest.raises(kind, match=r"under WSL.*librocdxg"):
        AMD.read(0, text)
