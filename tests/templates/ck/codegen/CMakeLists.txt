cmake_minimum_required(VERSION 3.21)
project(composable_kernel_host LANGUAGES CXX)
enable_testing()

# As with rocm-cmake's tests, only the target `tests` builds the program.
add_executable(codegen_test_gemm_multiple_d EXCLUDE_FROM_ALL ../test/util/unit_sequence.cpp)
add_test(NAME codegen_test_gemm_multiple_d COMMAND codegen_test_gemm_multiple_d)
add_custom_target(tests DEPENDS codegen_test_gemm_multiple_d)
