"""Ways to break a test that the build's graph does not show, or shows in an unusual place.

Each has a folder of its own in one CMake project, and a test of the same name. The test passes as long as a digit is 0,
and the edit makes that digit 1.
"""

from dataclasses import dataclass, field

RETURNS_VALUE = "int main(void) { return VALUE; }\n"
PLUGIN = "int value(void) { return 0; }\n"
HELPER = "int main(void) { return 0; }\n"


def reads(path):
    """Return a program that fails unless the first digit in the file is 0. `path` holds the arguments of printf."""
    return f"""
        #include <stdio.h>
        int main(int count, char **arguments) {{
            char path[999], digit = 0;
            sprintf(path, {path});
            FILE *file = fopen(path, "r");
            while (file && fread(&digit, 1, 1, file) && (digit < '0' || digit > '9')) {{}}
            return digit != '0';
        }}
    """


def loads(path):
    return f"""
        #include <dlfcn.h>
        #include <stdio.h>
        int main(void) {{
            char path[999];
            sprintf(path, {path});
            return ((int (*)(void))dlsym(dlopen(path, RTLD_NOW), "value"))();
        }}
    """


def runs(command):
    return f'#include <stdlib.h>\nint main(void) {{ return system("{command}") != 0; }}\n'


def includes(header):
    return f'#include "{header}"\n{RETURNS_VALUE}'


@dataclass(frozen=True)
class Breakage:
    # The program of the test. In these texts `NAME_` is the test's name, and `SRC_` and `BIN_` are its two folders.
    main: str
    cmake: str
    # The file whose last 0 becomes 1, and what it holds.
    edited: tuple[str, str]
    other_files: dict[str, str] = field(default_factory=dict)
    command: str = "NAME_"

    def files(self, name, *, is_broken):
        edited_name, text = self.edited
        if is_broken:
            text = "1".join(text.rsplit("0", 1))
        cmake = f"add_executable(NAME_ main.c)\n{self.cmake}\nadd_test(NAME NAME_ COMMAND {self.command})\n"
        files = {"main.c": self.main, "CMakeLists.txt": cmake, edited_name: text, **self.other_files}
        return {f"{name}/{file_name}": _filled_in(text, name) for file_name, text in files.items()}


def _filled_in(text, name):
    text = text.replace("SRC_", "${CMAKE_CURRENT_SOURCE_DIR}").replace("BIN_", "${CMAKE_CURRENT_BINARY_DIR}")
    return text.replace("NAME_", name)


_COPY = "add_custom_command(OUTPUT {0} COMMAND cp SRC_/{1} {0} DEPENDS {1})\n"
_READ_BY_CMAKE = "set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS {})\n"

BREAKAGES = {
    "file_for_pkg_config": Breakage(
        reads('"%s", "library.pc"'),
        "configure_file(library.pc.in library.pc)",
        ("library.pc.in", "Version: 0"),
    ),
    # These change what is compiled.
    "precompiled_header": Breakage(
        RETURNS_VALUE, "target_precompile_headers(NAME_ PRIVATE pre.h)", ("pre.h", "#define VALUE 0\n")
    ),
    "unity_build": Breakage(
        "int value(void);\nint main(void) { return value(); }\n",
        "target_sources(NAME_ PRIVATE part.c)\nset_target_properties(NAME_ PROPERTIES UNITY_BUILD ON)",
        ("part.c", PLUGIN),
    ),
    "odd_name": Breakage(includes("a b#$é:.h"), "", ("a b#$é:.h", "#define VALUE 0\n")),
    "options_in_a_file": Breakage(
        RETURNS_VALUE,
        "target_compile_options(NAME_ PRIVATE @SRC_/options.txt)\n" + _READ_BY_CMAKE.format("options.txt"),
        ("options.txt", "-DVALUE=0\n"),
    ),
    "generator_of_the_project": Breakage(
        includes("made.h"),
        """
        add_executable(NAME__tool tool.c)
        add_custom_command(OUTPUT made.h COMMAND NAME__tool > made.h DEPENDS NAME__tool)
        target_sources(NAME_ PRIVATE made.h)
        target_include_directories(NAME_ PRIVATE BIN_)
        """,
        ("tool.c", '#include <stdio.h>\nint main(void) { return !puts("#define VALUE 0"); }\n'),
    ),
    "embedded_source": Breakage(
        r"""
        __asm__(".data\ntext: .incbin \"../NAME_/embedded.cu\"\n.text");
        extern char text[];
        int main(void) { return text[0] != '0'; }
        """,
        "",
        ("embedded.cu", "0"),
    ),
    "linker_script": Breakage(
        "extern char offset[], base[];\nint main(void) { return offset != base; }\n",
        """
        target_link_options(NAME_ PRIVATE -Wl,SRC_/symbols.ld)
        add_executable(NAME__other main.c)
        target_link_options(NAME__other PRIVATE -Wl,SRC_/symbols.ld)
        set_target_properties(NAME__other PROPERTIES LINK_DEPENDS SRC_/symbols.ld)
        """,
        ("symbols.ld", "base = main; offset = main + 0;\n"),
    ),
    # These change what a test reads when it runs.
    "generated_data": Breakage(
        reads('"%s.%s", "table", "bin"'),
        _COPY.format("table.bin", "table.txt") + "target_sources(NAME_ PRIVATE table.bin)",
        ("table.txt", "0"),
    ),
    "generated_kernel": Breakage(
        reads("arguments[1]"),
        _COPY.format("made.cu", "kernel.in") + "add_custom_target(NAME__kernel ALL DEPENDS made.cu)",
        ("kernel.in", "0"),
        command="NAME_ BIN_/made.cu",
    ),
    "copied_after_linking": Breakage(
        reads('"%s.%s", "copy", "cu"'),
        "add_custom_command(TARGET NAME_ POST_BUILD COMMAND cp SRC_/copied.cu copy.cu)",
        ("copied.cu", "0"),
    ),
    "kernel_in_a_string": Breakage(reads('"../../NAME_/in_string.cu"'), "", ("in_string.cu", "0")),
    "kernel_in_a_definition": Breakage(
        reads("KERNEL"), 'target_compile_definitions(NAME_ PRIVATE KERNEL="SRC_/defined.cu")', ("defined.cu", "0")
    ),
    "folder_in_a_string": Breakage(reads('"../../NAME_/jit/%s.cu", "a"'), "", ("jit/a.cu", "0")),
    "folder_in_an_argument": Breakage(
        reads('"%s/%s.cu", arguments[1], "b"'), "", ("kernels/b.cu", "0"), command="NAME_ SRC_/kernels"
    ),
    "name_in_an_argument": Breakage(
        reads('"../../NAME_/%s", arguments[1]'), "", ("argument.cu", "0"), command="NAME_ argument.cu"
    ),
    "header_of_a_client": Breakage(
        runs("cc ../../NAME_/client.c -o client && ./client"),
        "",
        ("of_client.h", "#define VALUE 0\n"),
        {"client.c": includes("of_client.h")},
    ),
    "data_that_cmake_reads": Breakage(
        reads('"../../NAME_/cases.json"'), _READ_BY_CMAKE.format("cases.json"), ("cases.json", "0")
    ),
    "folder_behind_a_link": Breakage(
        reads('"linked/%s.json", "c"'),
        "file(CREATE_LINK SRC_/real BIN_/linked SYMBOLIC)\n" + _READ_BY_CMAKE.format("real/c.json"),
        ("real/c.json", "0"),
    ),
    "script_of_a_driver": Breakage(
        HELPER,
        "include(shared_part.cmake)",
        ("shared_part.cmake", "set(STATUS 0)\n"),
        {
            "driver.cmake": """
                include(${CMAKE_CURRENT_LIST_DIR}/shared_part.cmake)
                if(STATUS)
                    message(FATAL_ERROR "It fails.")
                endif()
            """
        },
        command="${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:NAME_> -P SRC_/driver.cmake",
    ),
    # These change another product of the build.
    "helper_in_a_string": Breakage(runs("./NAME__tool"), "add_executable(NAME__tool tool.c)", ("tool.c", HELPER)),
    "helper_by_its_bare_name": Breakage(
        runs("PATH=. NAME__tool"), "add_executable(NAME__tool tool.c)", ("tool.c", HELPER)
    ),
    "plugin_of_another_test": Breakage(
        loads('"./libNAME__module%s", ".so"'),
        """
        add_library(NAME__module MODULE module.c)
        add_executable(NAME__owner owner.c)
        add_dependencies(NAME__owner NAME__module)
        add_test(NAME NAME__owner COMMAND NAME__owner)
        """,
        ("module.c", PLUGIN),
        {"owner.c": HELPER},
    ),
    "library_of_another_test": Breakage(
        loads('"./libNAME__shared.so"'),
        """
        add_library(NAME__shared SHARED shared.c)
        add_executable(NAME__owner owner.c)
        target_link_libraries(NAME__owner NAME__shared)
        add_test(NAME NAME__owner COMMAND NAME__owner)
        """,
        ("shared.c", PLUGIN),
        {"owner.c": HELPER},
    ),
}

# Nothing ties the edited file to the test, so it must count for every test.
BREAKAGES_OF_ALL = {
    "data_of_an_unbuilt_target": Breakage(
        reads('"%s/NAME_/%s.txt", "../..", "golden"'),
        "add_custom_target(NAME__archive COMMAND tar cf golden.tar SRC_/golden.txt DEPENDS golden.txt)",
        ("golden.txt", "0"),
    ),
    "data_of_a_stamp": Breakage(
        reads('"%s/NAME_/%s.txt", "../..", "checked"'),
        """
        add_custom_command(OUTPUT stamp COMMAND touch stamp DEPENDS checked.txt)
        add_custom_target(NAME__check ALL DEPENDS stamp)
        """,
        ("checked.txt", "0"),
    ),
    "data_in_a_folder_named_testing": Breakage(
        reads('"%s/%s.txt", "Testing", "configured"'),
        "configure_file(template.in Testing/configured.txt)",
        ("template.in", "0"),
    ),
    "configured_driver": Breakage(
        HELPER,
        "configure_file(driver.in run_tests.cmake)",
        ("driver.in", 'if(0)\nmessage(FATAL_ERROR "It fails.")\nendif()\n'),
        command="${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:NAME_> -P BIN_/run_tests.cmake",
    ),
}
