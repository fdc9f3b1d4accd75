# A stand-in for Composable Kernel of 2026. It has its layout, options, targets, labels and components, and needs no GPU.
cmake_minimum_required(VERSION 3.21)
project(composable_kernel VERSION 1.2.0 LANGUAGES CXX)
set(CMAKE_INSTALL_PREFIX /opt/rocm)
include(CTest)

# As in CK, a target that the compiler does not know is dropped.
set(SUPPORTED_GPU_TARGETS ${GPU_TARGETS} ${GPU_ARCHS})
list(FILTER SUPPORTED_GPU_TARGETS INCLUDE REGEX "^gfx(908|90a|942|950|1[0-9-]+-generic)$")
message(STATUS "Building CK for the following targets: ${SUPPORTED_GPU_TARGETS}")
if(NOT CMAKE_HIP_ARCHITECTURES OR "$ENV{HIPCXX}" MATCHES hipcc)
  message(FATAL_ERROR "The language HIP needs Clang itself, and without a GPU also an architecture")
endif()

set(CK_CXX_STANDARD 20 CACHE STRING "")
set(CMAKE_CXX_STANDARD ${CK_CXX_STANDARD})
option(BUILD_DEV "" ON)
if(BUILD_DEV)
  add_compile_options(-Wall -Werror)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
include_directories(include)

add_subdirectory(library)
install(PROGRAMS ${PROJECT_BINARY_DIR}/bin/ckProfiler DESTINATION bin COMPONENT profiler)
add_custom_target(ckProfiler ALL install -D ${PROJECT_SOURCE_DIR}/ckProfiler bin/ckProfiler BYPRODUCTS bin/ckProfiler)

function(add_labelled_test name source label)
  add_executable(${name} ${source})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS ${label})
endfunction()

if(GPU_TARGETS)
  add_subdirectory(example)
  add_subdirectory(tile_engine)
  add_subdirectory(test)
endif()
