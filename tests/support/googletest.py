"""A pipeline for code that is not ours: Debian's GoogleTest sources, which the base image holds."""

# -O0 and no GoogleMock keep the one real compilation short.
BUILD = """
test "$BREAK" != build
cmake -S /usr/src/googletest -B build -DBUILD_GMOCK=OFF -DCMAKE_INSTALL_PREFIX=/opt/gtest -DCMAKE_CXX_FLAGS=-O0
cmake --build build
DESTDIR=$PWD/staging cmake --install build
"""
TEST = """
test ! -e build
test ! -e staging
dpkg --status our-gtest | grep 'install ok installed'
g++ "$SUITE.cpp" -I/opt/gtest/include -L/opt/gtest/lib -lgtest_main -lgtest -pthread -o check
./check --gtest_output=xml:junit.xml
"""
SOURCE = """
#include <gtest/gtest.h>
TEST(%s, Adds) { EXPECT_EQ(2 + 2, 4); }
TEST(%s, IsNotBroken) { EXPECT_STRNE(getenv("BREAK"), getenv("SUITE")); }
"""


def write_pipeline(project, image, **build_keys):
    """Write a pipeline that builds GoogleTest once and tests it twice. The parameter BREAK names a part to fail."""
    for suite in "left", "right":
        project.write(f"{suite}.cpp", SOURCE % (suite, suite))
    package = {"tree": "staging", "version": "1.12.1", "name": "our-gtest"}
    stages = {
        "build": {"agent": "builder", "run": BUILD, "packages": {"gtest": package}, **build_keys},
        "test": {
            "matrix": {"SUITE": ["left", "right"]},
            "agent": "${SUITE}",
            "install": "gtest",
            "run": TEST,
            "junit": "junit.xml",
        },
        "publish": {"agent": "publisher", "fetch": "gtest", "when": "BREAK == 'never'", "run": "true"},
    }
    return project.configure(
        stages,
        parameters={"BREAK": {"type": "string"}, "NOTE": {"type": "string"}},
        jenkins={"agent": "control"},
        defaults={"image": image},
    )
