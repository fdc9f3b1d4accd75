# A stand-in for hipTensor 2.4, with its packages, the names of its programs and its installed CTest file.
cmake_minimum_required(VERSION 3.21)
project(hiptensor VERSION 2.4.0 LANGUAGES NONE)

find_package(composable_kernel REQUIRED)
message(STATUS "CK is built for ${CK_TARGETS}")
if(AMDGPU_TARGETS OR NOT GPU_TARGETS)
  message(FATAL_ERROR "The GPUs belong in GPU_TARGETS")
endif()
if(EXISTS ${PROJECT_SOURCE_DIR}/../../shared/ctest/TestCategories.cmake)
  message(STATUS "The shared CTest modules are there")
endif()

# The "library" lists the GPUs that it runs on.
file(CONFIGURE OUTPUT libhiptensor.so CONTENT "@GPU_TARGETS@")
install(FILES ${PROJECT_BINARY_DIR}/libhiptensor.so DESTINATION lib COMPONENT runtime)
install(FILES CMakeLists.txt DESTINATION include/hiptensor RENAME hiptensor.h COMPONENT dev)

foreach(name bilinear_contraction_test_m1n1k1 complex_scale_contraction_test_m6n6k6 rank1_reduction_test
             rank2_elementwise_permute_test rank2_elementwise_binary_op_test rank2_elementwise_trinary_op_test)
  install(PROGRAMS test/program DESTINATION bin RENAME ${name} COMPONENT tests)
endforeach()
install(FILES test/installed_tests.cmake DESTINATION bin/hiptensor RENAME CTestTestfile.cmake COMPONENT tests)

set(CPACK_PACKAGE_CONTACT nobody@example.com)
set(CPACK_PACKAGING_INSTALL_PREFIX ${CMAKE_INSTALL_PREFIX})
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME hiptensor)
include(CPack)
