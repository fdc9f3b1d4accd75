cmake_minimum_required(VERSION 3.18)
project(gemm VERSION 1.0.0 DESCRIPTION "A small single-precision GEMM library" LANGUAGES CXX)

set(GEMM_BACKEND cpu CACHE STRING "Where the library computes: cpu, hip or cuda")
set_property(CACHE GEMM_BACKEND PROPERTY STRINGS cpu hip cuda)
set(GEMM_GPU_ARCH "" CACHE STRING "The GPU architecture, such as gfx90a for hip or sm_90 for cuda")
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()

# The programs find the library wherever the packages are unpacked.
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
# ROCm's library folder is often off the loader's path.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# Without this, another release of the library on LD_LIBRARY_PATH would come first.
add_link_options(LINKER:--disable-new-dtags)

add_library(gemm SHARED src/gemm.cpp)
target_compile_features(gemm PUBLIC cxx_std_17)
target_include_directories(gemm PUBLIC
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include>")
set_target_properties(gemm PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

if(GEMM_BACKEND STREQUAL "cpu")
    target_sources(gemm PRIVATE src/cpu.cpp)
elseif(GEMM_BACKEND STREQUAL "cuda")
    if(NOT GEMM_GPU_ARCH MATCHES "^sm_([0-9]+[a-z]?)$")
        message(FATAL_ERROR "cuda needs a GPU architecture such as sm_90, not '${GEMM_GPU_ARCH}'.")
    endif()
    set(CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1})
    enable_language(CUDA)
    target_sources(gemm PRIVATE src/gpu.cu)
    set_target_properties(gemm PROPERTIES CUDA_ARCHITECTURES ${CMAKE_CUDA_ARCHITECTURES} CUDA_STANDARD 17)
elseif(GEMM_BACKEND STREQUAL "hip")
    if(NOT GEMM_GPU_ARCH MATCHES "^gfx")
        message(FATAL_ERROR "hip needs a GPU architecture such as gfx90a, not '${GEMM_GPU_ARCH}'.")
    endif()
    find_program(GEMM_HIPCC hipcc HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES bin REQUIRED)
    find_library(GEMM_HIP_RUNTIME amdhip64 HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES lib REQUIRED)
    # CMake's HIP language refuses hipcc, the one compiler name that AMD's and Debian's ROCm share.
    add_custom_command(OUTPUT gpu.o
        COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} "${GEMM_HIPCC}" --offload-arch=${GEMM_GPU_ARCH} -std=c++17 -O3 -fPIC
            -I ../include -c gpu.cu -o "${PROJECT_BINARY_DIR}/gpu.o"
        WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}/src"
        DEPENDS src/gpu.cu src/backend.hpp include/gemm/gemm.hpp
        COMMENT "Building src/gpu.cu for ${GEMM_GPU_ARCH} with hipcc"
        VERBATIM)
    target_sources(gemm PRIVATE "${PROJECT_BINARY_DIR}/gpu.o")
    target_link_libraries(gemm PRIVATE "${GEMM_HIP_RUNTIME}")
else()
    message(FATAL_ERROR "GEMM_BACKEND is cpu, hip or cuda, not '${GEMM_BACKEND}'.")
endif()

foreach(program tests profiler)
    add_executable(gemm-${program} ${program}/main.cpp)
    target_link_libraries(gemm-${program} PRIVATE gemm)
endforeach()
install(TARGETS gemm-profiler DESTINATION bin COMPONENT profiler)

# CTest asks the program for its tests, and runs each in a process of its own.
enable_testing()
file(GENERATE OUTPUT discover-tests.cmake INPUT tests/discover.cmake.in)
set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES "${PROJECT_BINARY_DIR}/discover-tests.cmake")

include(CMakePackageConfigHelpers)
write_basic_package_version_file(gemm-config-version.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS gemm EXPORT gemm DESTINATION lib COMPONENT library)
install(DIRECTORY include/ DESTINATION include COMPONENT library)
install(EXPORT gemm FILE gemm-config.cmake NAMESPACE gemm:: DESTINATION lib/cmake/gemm COMPONENT library)
install(FILES "${PROJECT_BINARY_DIR}/gemm-config-version.cmake" DESTINATION lib/cmake/gemm COMPONENT library)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_VERSION ${PROJECT_VERSION} CACHE STRING "The version of the debs")
set(CPACK_PACKAGE_CONTACT "The ci_lib authors")
set(CPACK_PACKAGING_INSTALL_PREFIX /opt/gemm)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PROFILER_PACKAGE_DEPENDS "gemm-library (= ${CPACK_PACKAGE_VERSION})")
# CPack asks dpkg for the architecture, and without dpkg it writes i386.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE amd64)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
endif()
include(CPack)
