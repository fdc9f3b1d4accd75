# A stand-in for RPP. Its "library" is behaviour.json, which tells the programs that use it what to print.
cmake_minimum_required(VERSION 3.21)
project(rpp VERSION 3.2.0 LANGUAGES NONE)

if(BACKEND STREQUAL "HIP" AND NOT DEFINED ENV{NO_HIP})
  set(RPP_BACKEND_HIP 1)
endif()
configure_file(api/rpp_backend.h.in api/rpp_backend.h)

install(FILES behaviour.json DESTINATION lib RENAME librpp.so COMPONENT runtime)
install(FILES behaviour.json DESTINATION lib/asan RENAME librpp.so COMPONENT asan)
install(FILES ${PROJECT_BINARY_DIR}/api/rpp_backend.h DESTINATION include/rpp COMPONENT dev)
install(DIRECTORY utilities/test_suite/ DESTINATION share/rpp/test COMPONENT test)
# Only the monorepo has this folder.
install(DIRECTORY ../../shared/ctest DESTINATION share/rpp/test/cmake/shared COMPONENT test OPTIONAL)

set(CPACK_DEBIAN_DEV_PACKAGE_DEPENDS "rpp, half")
set(CPACK_DEBIAN_TEST_PACKAGE_DEPENDS rpp-dev)
include(packaging.cmake)
