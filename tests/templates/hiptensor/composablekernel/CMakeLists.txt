# A stand-in for the part of Composable Kernel that hipTensor needs. Its package says which GPUs it was built for.
cmake_minimum_required(VERSION 3.21)
project(composablekernel VERSION 1.2.0 LANGUAGES NONE)
if(NOT HIPTENSOR_REQ_LIBS_ONLY)
  message(FATAL_ERROR "The whole of CK would take hours")
endif()

file(CONFIGURE OUTPUT composable_kernelConfig.cmake CONTENT "set(CK_TARGETS \"@GPU_ARCHS@\")\n")
install(FILES ${PROJECT_BINARY_DIR}/composable_kernelConfig.cmake DESTINATION lib/cmake/composable_kernel)

set(CPACK_PACKAGE_NAME composablekernel-dev)
set(CPACK_PACKAGE_CONTACT nobody@example.com)
set(CPACK_PACKAGING_INSTALL_PREFIX ${CMAKE_INSTALL_PREFIX})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
include(CPack)
