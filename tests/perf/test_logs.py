"""What a benchmark's log says of itself, and where its cases lie."""

import pytest

from ci_lib.errors import UsageError
from ci_lib.perf import logs
from ci_lib.perf.cases import CASE_MARK, HEADER_MARK, mark_line
from tests.support.ck_fakes import GPU, header


def write_and_open(tmp_path, content):
    if isinstance(content, str):
        content = content.encode()
    path = tmp_path / "perf_gemm.log"
    path.write_bytes(content)
    return logs.open_log(path)


@pytest.mark.parametrize(
    "text", [header(), header().replace("On branch ", "Branch name:"), header().replace("\n", "\r\n")]
)
def test_cks_header_gives_the_branch_the_node_and_the_gpu_not_a_cpu(tmp_path, text):
    log = write_and_open(tmp_path, text)
    assert (log.benchmark, log.branch, log.node, log.gpu) == ("gemm", "develop", "gpu-07", GPU)


def test_of_several_gpus_the_first_is_the_one_measured(tmp_path):
    names = "GPU_arch:   Name:   gfx908\n      Name:   amdgcn-amd-amdhsa--gfx908:xnack-\n  Name:   gfx90a\n"
    units = "".join(f"  Compute Unit:   {count}\n" for count in (64, 120, 104))
    assert write_and_open(tmp_path, names + units).gpu == "gfx908 (120 CUs)"


def test_a_header_written_on_a_machine_without_a_gpu_names_none(tmp_path):
    log = write_and_open(tmp_path, "On branch \nNode name:  n\nGPU_arch:   Compute Unit:   64\n")
    assert (log.gpu, log.branch) == (None, None)


@pytest.mark.parametrize("block", range(40, 64))
def test_each_case_of_an_own_log_is_found_once_wherever_the_blocks_end(tmp_path, monkeypatch, block):
    monkeypatch.setattr(logs, "_BLOCK_BYTES", block)
    printed = [b"x" * size + b"\n" for size in range(8)]
    cases = b"".join(mark_line(CASE_MARK, {"N": f"{n} 1"}) + text for n, text in enumerate(printed))
    content = mark_line(HEADER_MARK, {"stage": "perf", "gpu": "H100", "branch": "main"}) + cases

    log = write_and_open(tmp_path, content)

    assert (log.stage, log.gpu, log.branch) == ("perf", "H100", "main")
    outputs = [(section.case, content[section.start : section.end]) for section in log.sections]
    assert outputs == [(f"N='{n} 1'", text) for n, text in enumerate(printed)]


@pytest.mark.parametrize("mark", ['{"N": ', "[1]", '{"N": 1}'])
def test_a_damaged_mark_is_refused(tmp_path, mark):
    with pytest.raises(UsageError, match="is damaged"):
        write_and_open(tmp_path, f"{HEADER_MARK}{{}}\n{CASE_MARK}{mark}\n")
