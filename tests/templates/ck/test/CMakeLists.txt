add_labelled_test(test_gemm_fp16 gemm/test_gemm.cpp REGRESSION_TEST)
target_link_libraries(test_gemm_fp16 device_gemm_instance)
add_labelled_test(test_softmax_interface softmax/test_softmax.cpp SMOKE_TEST)
target_link_libraries(test_softmax_interface device_softmax_instance)
add_labelled_test(unit_sequence util/unit_sequence.cpp SMOKE_TEST)

# CTest does not know these. Unlike CK's they are not built by default, which saves time.
add_library(large_cases OBJECT EXCLUDE_FROM_ALL grouped_convnd_fwd/large_cases.cpp)
foreach(direction fwd fwd_bias_clamp bwd_data)
  add_executable(test_grouped_convnd_${direction}_large_cases EXCLUDE_FROM_ALL)
  target_link_libraries(test_grouped_convnd_${direction}_large_cases large_cases gtest_main gtest pthread)
endforeach()
