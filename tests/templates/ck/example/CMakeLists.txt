add_labelled_test(example_gemm_xdl_fp16 01_gemm/gemm_xdl_fp16.cpp SMOKE_TEST)

# This is named like the other examples, but is no test.
add_executable(example_convnd_fwd_max_xdl_fp16 10_convnd_fwd/needs_arguments.cpp)

foreach(direction fwd bwd)
  add_executable(tile_example_fmha_${direction} EXCLUDE_FROM_ALL ck_tile/01_fmha/example_fmha.cpp)
endforeach()
