# A stand-in for rocAL.
cmake_minimum_required(VERSION 3.21)
project(rocal VERSION 2.0.0 LANGUAGES NONE)

find_file(VX_RPP lib/libvx_rpp.so PATHS /opt/rocm REQUIRED)
if(DEFINED ENV{NO_HIP})
  message("-- NOTE: rocAL Backend set to CPU")
endif()
install(FILES ${VX_RPP} DESTINATION lib RENAME librocal.so COMPONENT runtime)
install(FILES CMakeLists.txt DESTINATION include/rocal RENAME rocal_api.h COMPONENT dev)

if(DEFINED ENV{NO_PYBIND11})
  message("-- NOTE: rocAL pybind requires pybind11, Not Found")
  message("-- WARNING: rocAL PyBind Module excluded - Dependency Failure")
else()
  message("-- NOTE: rocAL pybind requires Python3, Found --  /usr/bin/python3")
  install(FILES rocal_pybind.py DESTINATION lib COMPONENT runtime)
endif()

set(CPACK_DEBIAN_RUNTIME_PACKAGE_DEPENDS "rpp, mivisionx")
set(CPACK_DEBIAN_DEV_PACKAGE_DEPENDS "rocal, rpp-dev, mivisionx-dev")
include(packaging.cmake)
