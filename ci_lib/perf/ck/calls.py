"""The calls that CK's benchmark scripts are known to have made, from 2022 to 2026.

CK's logs and tables tell most results apart only by their position, and they outlive the scripts that made them. These
lists say what each position meant. No run measures from them: the ck template asks the checkout's own scripts.

A call is a program's arguments, as the template would make it. So the two suites that the template corrects are listed
in their corrected form.
"""

from collections.abc import Iterable
from functools import cache
from itertools import product

from ci_lib.perf.ck import shapes

Calls = tuple[str, ...]

# ckProfiler's four switches: do not verify, start from integers, print no tensors, and take the time.
_TIMED = "0 1 0 1"
_FOUR = range(4)
# The batches and the sequences' lengths of the FMHA benchmarks.
_FMHA_SIZES = ((32, 512), (16, 1024), (8, 2048), (4, 4096), (2, 8192), (1, 16384))
_TILE_PRECISIONS = ("fp16", "bf16", "fp8", "bf8")


@cache
def known_calls() -> dict[str, list[Calls]]:
    """Return, for each suite, every list of calls that it has had, with the latest first.

    No two lists of one suite have the same length.
    """
    forward_fmha = _fmha([64, 128, 256])
    suites = {
        "gemm": [_gemm()],
        "batched_gemm": [_batched_gemm()],
        "grouped_gemm": [_grouped_gemm()],
        "gemm_bilinear": [_bilinear_gemm()],
        "splitK_gemm": [_split_k_gemm(_TIMED)],
        "onnx_gemm": [_onnx_gemm()],
        "mixed_gemm": [_mixed_gemm()],
        "resnet50_N256": [_resnet(batch=256)],
        "resnet50_N4": [_resnet(batch=4)],
        "reduction": [_reductions()],
        # The shorter lists are those of an ordinary build of 2024, which measured only fp16.
        "grouped_conv_fwd": [_grouped_forward([0, 1, 2]), _grouped_forward([1])],
        "grouped_conv_bwd_data": [_grouped_backward_data([0, 1, 2]), _grouped_backward_data([1])],
        "grouped_conv_bwd_weight": [
            _grouped_backward_weight([0, 1, 2], layout=2, split_k=1) + _grouped_backward_weight([1], 2, split_k=4),
            _grouped_backward_weight([1], layout=1, split_k=1),
        ],
        # The last list is that of 2024 on a GPU without fp8, whose tables have no column for a call that cannot run.
        "fmha_fwd": [forward_fmha + _padded_fmha(), forward_fmha + _fp8_fmha(), forward_fmha],
        "fmha_bwd": [_fmha([32, 64, 128])],
        # These three are of 2022 alone.
        "conv_fwd": [_convolutions("conv_fwd {} 1", _FOUR)],
        "conv_bwd_data": [_convolutions("conv_bwd_data {} 1", _FOUR)],
        "splitK_gemm_verify": [_split_k_gemm("1 1 0 0")],
    }
    for precision in _TILE_PRECISIONS:
        suites[f"tile_gemm_basic_{precision}"] = [_tile_gemm(precision, [64, 512, 1024, 2048], [64, 512, 1024, 2048])]
        suites[f"tile_gemm_mem_pipeline_{precision}"] = [
            _tile_gemm(precision, [512, 1024, 2048, 4096], [512, 1024, 2048])
        ]
    return suites


def _gemm() -> Calls:
    cases = product(_FOUR, _FOUR, shapes.GEMM)
    return tuple(f"gemm {datatype} {layout} {_TIMED} {shape}" for layout, datatype, shape in cases)


def _batched_gemm() -> Calls:
    calls = []
    for datatype, layout, shape in product(_FOUR, _FOUR, shapes.BATCHED_GEMM):
        sizes, _, batch = shape.rpartition(" ")
        calls.append(f"batched_gemm {datatype} {layout} {_TIMED} {sizes} -1 -1 -1 {batch}")
    return tuple(calls)


def _grouped_gemm() -> Calls:
    cases = product(_FOUR, shapes.GROUPED_GEMM)
    return tuple(f"grouped_gemm 1 {layout} {_TIMED} {shape}" for layout, shape in cases)


def _bilinear_gemm() -> Calls:
    cases = product(_FOUR, shapes.BILINEAR_GEMM)
    return tuple(f"gemm_bilinear 1 {layout} {_TIMED} {shape} 1 1" for layout, shape in cases)


def _split_k_gemm(switches: str) -> Calls:
    cases = product([0, 1], _FOUR, shapes.SPLIT_K_GEMM)
    return tuple(f"gemm_splitk {datatype} {layout} {switches} {shape} 4" for datatype, layout, shape in cases)


def _onnx_gemm() -> Calls:
    cases = product([0, 1], [384, 24576], shapes.ONNX_GEMM)
    return tuple(f"gemm {datatype} 0 {_TIMED} {m} {n_and_k} -1 -1 -1" for datatype, m, n_and_k in cases)


def _mixed_gemm() -> Calls:
    cases = product([4, 5], [16, 2048, 8192], [16, 2048, 8192], [1024, 8192, 65536])
    return tuple(f"gemm_splitk {datatype} 0 0 2 0 1 {m} {n} {k} -1 -1 -1 16" for datatype, m, n, k in cases)


def _reductions() -> Calls:
    batch_norms = [f"{lengths} -R 0,1,2" for lengths in shapes.BATCH_NORM_REDUCTIONS]
    cases = [
        *product(["-O 2 -I 0", "-O 2 -I 1", "-O 4 -I 0", "-O 4 -I 1"], shapes.GENERAL_REDUCTIONS),
        *product(["-O 2 -I 0", "-O 2 -I 1"], batch_norms),
        *product(["-O 5 -C 1"], [*shapes.GENERAL_REDUCTIONS, *batch_norms]),
    ]
    return tuple(f"reduce --half -D {shape} {operation} -v 0 2 10" for operation, shape in cases)


def _convolution_sizes(shape: str) -> str:
    """Return ckProfiler's arguments for a convolution whose filter and image are square."""
    k, c, filter_size, image_size, stride, padding = shape.split()
    paddings = " ".join([padding] * 4)
    return f"{k} {c} {filter_size} {filter_size} {image_size} {image_size} {stride} {stride} 1 1 {paddings}"


def _resnet(batch: int) -> Calls:
    calls = []
    for layer in shapes.RESNET_LAYERS:
        fusion, _, shape = layer.partition(" ")
        calls.append(f"conv_fwd_bias_{fusion} 1 1 1 1 {_TIMED} {batch} {_convolution_sizes(shape)}")
    return tuple(calls)


def _convolutions(start: str, datatypes: Iterable[int], end: str = "") -> Calls:
    """Return a call for each datatype and each convolution. `start` has `{}` in the datatype's place."""
    cases = product(datatypes, map(_convolution_sizes, shapes.CONVOLUTIONS))
    return tuple(f"{start.format(datatype)} {_TIMED} 2 1 256 {sizes}{end}" for datatype, sizes in cases)


def _grouped_forward(datatypes: Iterable[int]) -> Calls:
    return _convolutions("grouped_conv_fwd {} 1 0", datatypes)


def _grouped_backward_data(datatypes: Iterable[int]) -> Calls:
    # In 2024 there was no argument for the split-K, and K was not split.
    return _convolutions("grouped_conv_bwd_data {} 1", datatypes, end=" 1")


def _grouped_backward_weight(datatypes: Iterable[int], layout: int, split_k: int) -> Calls:
    return _convolutions(f"grouped_conv_bwd_weight {{}} {layout}", datatypes, end=f" {split_k}")


def _fmha(head_sizes: Iterable[int]) -> Calls:
    calls = []
    for precision, permute, head_size, (batch, length) in product(["fp16", "bf16"], [0, 1], head_sizes, _FMHA_SIZES):
        sizes = f"-b={batch} -h={2048 // head_size} -d={head_size} -s={length}"
        calls.append(f"-prec={precision} {sizes} -iperm={permute} -operm={permute} -kname=1 -v=0")
    return tuple(calls)


def _padded_fmha() -> Calls:
    """Return the forward benchmark's last calls in 2026."""
    heads = "-b=4 -h=16 -h_k=16 -d=128"
    options = "-bias=n -mask=0 -lse=0 -iperm=0 -operm=0 -vlayout=r -kname=1 -v=0"

    batch_call = f"-prec=fp16 -mode=0 {heads} -s=1024 {options}"
    calls = [batch_call]
    for lengths in "1024,960,992,896", "896,768,512,640", "512,384,256,320":
        calls.append(f"{batch_call} -q_eff_lens={lengths} -kv_eff_lens={lengths}")

    group_call = f"-prec=fp16 -mode=1 {heads} -s=1024,768,512,256 -s_k=1024,768,512,256 {options}"
    calls.append(group_call)
    for lengths in "1152,896,576,320", "1536,1152,768,384", "2048,1536,1024,512":
        calls.append(f"{group_call} -s_qpad={lengths} -s_kpad={lengths}")
    return tuple(calls)


def _fp8_fmha() -> Calls:
    """Return the forward benchmark's last calls in 2024."""
    ranges = " ".join(f"-range_{tensor}=240" for tensor in "qkvpo")
    calls = []
    for permute, (batch, length) in product([0, 1], _FMHA_SIZES):
        sizes = f"-b={batch} -h=16 -d=128 -s={length}"
        layouts = f"-iperm={permute} -operm={permute} -vlayout=c"
        calls.append(f"-prec=fp8 -squant=1 {sizes} {layouts} {ranges} -kname=1 -v=0")
    return tuple(calls)


def _tile_gemm(precision: str, m_values: Iterable[int], k_values: Iterable[int]) -> Calls:
    sizes = product(m_values, [512, 1024, 2048], k_values)
    return tuple(
        f"-prec={precision} -m={m} -n={n} -k={k} -a_layout=R -b_layout=C -c_layout=R -v=1" for m, n, k in sizes
    )
