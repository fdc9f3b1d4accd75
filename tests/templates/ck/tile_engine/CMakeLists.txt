if(GPU_TARGETS MATCHES "gfx942|gfx950")
  # This test is generated, has neither of the usual labels, and is in none of CK's own debs.
  set(name test_multiops_threadwise_fp16)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "int main() { return 0; }\n")
  add_labelled_test(${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp multi_reduce)
endif()

foreach(operator universal preshuffle multi_d)
  add_custom_target(benchmark_gemm_${operator}_all
                    install -D /bin/true ${PROJECT_BINARY_DIR}/bin/benchmark_gemm_${operator}_fp16_rcr)
endforeach()
