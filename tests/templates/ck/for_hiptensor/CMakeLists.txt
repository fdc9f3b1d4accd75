# A stand-in for Composable Kernel: its options, targets and packages, and nothing that needs a GPU.
cmake_minimum_required(VERSION 3.21)
project(composablekernel VERSION 1.1.0 LANGUAGES CXX)

add_library(device_operations STATIC library.cpp)
if(GPU_ARCHS)
  return()
endif()
target_compile_definitions(device_operations PRIVATE TARGETS="${GPU_TARGETS}")

install(TARGETS device_operations EXPORT ck ARCHIVE DESTINATION lib COMPONENT dev INCLUDES DESTINATION include)
install(FILES ck.hpp DESTINATION include COMPONENT dev)
install(EXPORT ck NAMESPACE composable_kernel:: FILE composable_kernelConfig.cmake
        DESTINATION lib/cmake/composable_kernel COMPONENT dev)


set(CPACK_PACKAGE_CONTACT nobody@example.com)
set(CPACK_PACKAGING_INSTALL_PREFIX ${CMAKE_INSTALL_PREFIX})
set(CPACK_PACKAGE_NAME composablekernel-dev)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
include(CPack)
