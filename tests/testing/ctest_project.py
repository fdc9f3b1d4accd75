"""A CMake project with a test for each property of CTest, and for each way in which the properties combine."""

CMAKE_LISTS = r"""
cmake_minimum_required(VERSION 3.22)
project(sample CXX)
enable_testing()

function(script name command)
    add_test(NAME ${name} COMMAND sh -c "${command}")
    if(ARGN)
        set_tests_properties(${name} PROPERTIES ${ARGN})
    endif()
endfunction()

# Programs, with a shared library in the build folder and one outside it, and paths that are compiled in.
add_library(answer SHARED answer.cpp)
set_target_properties(answer PROPERTIES VERSION 1.2 SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/elsewhere)
add_executable(check check.cpp)
target_link_libraries(check answer)
target_compile_options(check PRIVATE -O2)
target_compile_definitions(check PRIVATE SOURCE="${CMAKE_SOURCE_DIR}" BUILD="${CMAKE_BINARY_DIR}")
add_executable(unbuilt EXCLUDE_FROM_ALL check.cpp)
file(WRITE ${CMAKE_BINARY_DIR}/generated.txt "${CMAKE_BINARY_DIR}\n")
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/empty)
add_test(NAME program COMMAND check)
add_test(NAME unbuilt COMMAND unbuilt)
add_test(NAME unbuilt_will_fail COMMAND unbuilt)
set_tests_properties(unbuilt_will_fail PROPERTIES WILL_FAIL ON)
add_test(NAME odd_arguments COMMAND sh -c [=[test "$#|$1|$2" = '2|a;b|"q" \ ${y}']=] sh [=[a;b]=] [=["q" \ ${y}]=])
add_test(NAME other_configuration COMMAND false CONFIGURATIONS Special)
script(knows_its_folder [=[test "$(cat generated.txt)" = "$PWD"]=])

script(passes true)
script(fails "echo 'error: wrong sum' && false")
script(crashes "kill -SEGV $$")
script(aborts "kill -ABRT $$")
script(times_out "sleep 30" TIMEOUT 0.3)
script(times_out_after_match "echo ready && sleep 30" TIMEOUT 60)
set_property(TEST times_out_after_match PROPERTY TIMEOUT_AFTER_MATCH 0.3 ready)
script(disabled false DISABLED ON)
script(will_fail false WILL_FAIL ON)
script(will_fail_passes true WILL_FAIL ON)
script(will_fail_crashes "kill -SEGV $$" WILL_FAIL ON)
script(will_fail_times_out "sleep 30" WILL_FAIL ON TIMEOUT 0.3)
script(skip_code "exit 77" SKIP_RETURN_CODE 77)
script(skip_pattern "echo no card && false" SKIP_REGULAR_EXPRESSION "no card" FAIL_REGULAR_EXPRESSION card)
script(fail_pattern "echo BAD >&2" FAIL_REGULAR_EXPRESSION BAD)
script(fail_pattern_inverted "echo BAD" FAIL_REGULAR_EXPRESSION BAD WILL_FAIL ON)
script(pass_pattern "echo second && false")
set_property(TEST pass_pattern PROPERTY PASS_REGULAR_EXPRESSION "first" "^se[a-c]ond\n")
script(pass_pattern_missing true PASS_REGULAR_EXPRESSION never)
script(pass_pattern_crashes "echo fine && kill -SEGV $$" PASS_REGULAR_EXPRESSION fine)
script(forges_a_verdict "echo '1/1 Test #1: program ...***Failed 0.00 sec'")

script(environment [=[test "$A$B" = "1 2"]=])
set_property(TEST environment PROPERTY ENVIRONMENT "A=1 " "B=2")
script(environment_modification [=[test "$A" = "x:${PWD}"]=] ENVIRONMENT A=x
    ENVIRONMENT_MODIFICATION A=path_list_append:${CMAKE_BINARY_DIR})
script(in_source_folder "test -e data.txt" WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
script(in_empty_folder "touch written" WORKING_DIRECTORY ${CMAKE_BINARY_DIR}/empty)
script(in_missing_folder true WORKING_DIRECTORY ${CMAKE_BINARY_DIR}/missing)
script(required_file true REQUIRED_FILES ${CMAKE_BINARY_DIR}/generated.txt)
script(required_file_missing true REQUIRED_FILES missing.txt)
script(labelled true LABELS slow COST 100 PROCESSORS 2)
script(resource_groups [=[test -z "$CTEST_RESOURCE_GROUP_COUNT"]=] RESOURCE_GROUPS gpus:1)

script(uses_fixture "test -e database" FIXTURES_REQUIRED db)
script(cleans_up "rm database" FIXTURES_CLEANUP db)
script(sets_up "sleep 0.1 && touch database && cp check late_program" FIXTURES_SETUP db)
add_test(NAME made_by_fixture COMMAND ${CMAKE_BINARY_DIR}/late_program)
set_tests_properties(made_by_fixture PROPERTIES FIXTURES_REQUIRED db)
script(broken_setup false FIXTURES_SETUP broken)
script(uses_broken_fixture true FIXTURES_REQUIRED broken)
script(comes_second "test -e first" DEPENDS comes_first)
script(comes_first "sleep 0.1 && touch first && false")
foreach(number 1 2 3)
    script(locked_${number} "mkdir lock && sleep 0.1 && rmdir lock" RESOURCE_LOCK lock)
endforeach()
script(serial "test ! -e lock && sleep 0.1 && test ! -e lock" RUN_SERIAL ON)
add_subdirectory(sub)
"""
CHECK = """
#include <fstream>
#include <string>
int answer();
int main() {
    std::string source = SOURCE "/data.txt", generated = BUILD "/generated.txt", folder = SOURCE;
    bool finds_files = std::ifstream(source) && std::ifstream(generated) && std::ifstream(folder + "/data.txt");
    return !(answer() == 42 && finds_files && std::ofstream("output.txt"));
}
"""
BUILD = "cmake -S . -B build && cmake --build build"


def write_ctest_project(project):
    project.write("CMakeLists.txt", CMAKE_LISTS)
    project.write("sub/CMakeLists.txt", "add_test(NAME passes COMMAND false)")
    project.write("answer.cpp", "int answer() { return 42; }")
    project.write("check.cpp", CHECK)
    project.write("data.txt", "")
    return project
