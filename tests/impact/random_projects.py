"""Random CMake projects, and random edits of them, for the test of soundness."""

import random
from dataclasses import dataclass, field

from tests.support.selection import CMAKE_START

# Each source adds up its own value and its headers', and a test prints the sum, which also decides its verdict.
GENERATOR = 'echo "#define GENERATED ($(cat $(dirname $0)/undeclared.inc))" > $1\n'
READS_DATA = """
#include <stdio.h>
static int data(const char *pattern, const char *part) {
    char path[99];
    sprintf(path, pattern, part);
    FILE *file = fopen(path, "r");
    return file ? fgetc(file) : 3;
}
"""
# For each file that a test may depend on when it runs, the term that it adds to its sum.
RUN_TIME_TERMS = {
    "data/mapped.txt": 'data("../%s/mapped" ".txt", "data")',
    "data/unmapped.txt": 'data("../data/%s.txt", "unmapped")',
    "kernel.cu": 'data("../kernel.cu", "")',
    "kernels/add.cu": 'data("../kernels/%s.cu", "add")',
    "cases.json": 'data("../cases.json", "")',
    "table.txt": 'data("table.%s", "bin")',
    "golden.txt": 'data("../%s.txt", "golden")',
    "helper.c": '(system("./helper") >> 8)',
    "plugin.c": '((int (*)(void))dlsym(dlopen("./libplugin.so", RTLD_NOW), "value"))()',
}
# The other files hold just their digit.
RUN_TIME_TEXTS = {"helper.c": "int main(void) { return DIGIT; }", "plugin.c": "int value(void) { return DIGIT; }"}
RUN_TIME_CMAKE = """
    set_property(DIRECTORY PROPERTY CMAKE_CONFIGURE_DEPENDS cases.json)
    add_custom_command(OUTPUT table.bin COMMAND cp ${CMAKE_SOURCE_DIR}/table.txt table.bin DEPENDS table.txt)
    add_custom_target(archive COMMAND tar cf golden.tar ${CMAKE_SOURCE_DIR}/golden.txt DEPENDS golden.txt)
    add_executable(helper helper.c)
    add_library(plugin MODULE plugin.c)
"""


@dataclass
class Source:
    headers: list[str]
    value: int = 0


@dataclass
class Target:
    sources: list[str]
    libraries: list[str]
    kind: str = ""
    definition: int = 0
    is_unity_build: bool = False
    precompiled_header: str | None = None
    # These are only for tests.
    properties: str = ""
    run_time_files: list[str] = field(default_factory=list)


@dataclass
class RandomProject:
    generator: random.Random
    headers: dict[str, Source] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    libraries: dict[str, Target] = field(default_factory=dict)
    tests: dict[str, Target] = field(default_factory=dict)
    # Headers in the folder that is searched first, sources that a GLOB finds, and the contents of other files.
    shadows: dict[str, int] = field(default_factory=dict)
    globbed: set[str] = field(default_factory=set)
    other_files: dict[str, str] = field(default_factory=dict)
    configured_value: int = 0
    generator_script: str = GENERATOR
    digits: dict[str, int] = field(default_factory=lambda: dict.fromkeys(RUN_TIME_TERMS, 0))
    # The links to folders, and where each leads.
    links: dict[str, str] = field(default_factory=dict)

    def __post_init__(self):
        for number in range(6):
            self.headers[f"h{number}"] = Source(self._some(self.headers, 2))
        for number in range(3):
            sources = [self._new_source(f"lib{number}_{part}") for part in range(self.generator.randint(1, 2))]
            kind = self.generator.choice(["STATIC", "SHARED", "OBJECT"])
            linkable = [name for name, library in self.libraries.items() if library.kind != "OBJECT"]
            self.libraries[f"lib{number}"] = Target(sources, self._some(linkable, 1), kind)
        for number in range(5):
            # Tests that share much are selected together, and would hide a miss.
            test = Target([self._new_source(f"test{number}")], self._some(self.libraries, 1))
            test.run_time_files = self._some(RUN_TIME_TERMS, 3)
            self.tests[f"test{number}"] = test
        self.libraries[self._any(self.libraries)].is_unity_build = True
        self.libraries[self._any(self.libraries)].precompiled_header = self._any(self.headers)
        self.shadows[self._any(self.headers)] = 1
        self.other_files = {"undeclared.inc": "0", "docs/a.md": ""}
        self.other_files["include/sub/nested.h"] = "#define NESTED 0\n"
        self.other_files["elsewhere/nested.h"] = "#define NESTED 1\n"

    @property
    def data_key(self):
        readers = [name for name, test in self.tests.items() if "data/mapped.txt" in test.run_time_files]
        return {"data/mapped.txt": readers} if readers else {}

    def files(self):
        files = {"CMakeLists.txt": self._cmake_lists(), "generate.sh": self.generator_script, **self.other_files}
        files["configured.h.in"] = "#define CONFIGURED @VALUE@\n"
        for name, header in self.headers.items():
            files[f"include/{name}.h"] = f"#pragma once\n{_includes(header)}#define {name.upper()} ({_sum(header)})\n"
        for name, value in self.shadows.items():
            files[f"first/{name}.h"] = f"#define {name.upper()} {value}\n"
        for name, source in self.sources.items():
            files[f"{name}.c"] = f"{_includes(source)}int {name}(void) {{ return {_sum(source)} + DEFINITION; }}\n"
        for name, digit in self.digits.items():
            files[name] = RUN_TIME_TEXTS.get(name, "DIGIT").replace("DIGIT", str(digit))
        for name in self.globbed:
            files[f"globbed/{name}.c"] = f"int {name} = 1;\n"
        for name, test in self.tests.items():
            files[f"{name}.c"] += self._main(name, test)
        return files

    def edit(self):
        """Make a random edit, and return its name."""
        edits = [getattr(self, name) for name in dir(self) if name.startswith("_edit_")]
        # That one edit stands for many kinds of file.
        edit = self.generator.choice([*edits, *[self._edit_run_time_file] * 5])
        edit()
        return edit.__name__

    def _edit_source(self):
        self.sources[self._any(self.sources)].value += 1

    def _edit_header(self):
        self.headers[self._any(self.headers)].value += 1

    def _edit_includes(self):
        self.sources[self._any(self.sources)].headers = self._some(self._all_headers(), 3)

    def _edit_shadow(self):
        self.shadows[self._any(self.headers)] = self.generator.randint(2, 9)

    def _edit_deleted_shadow(self):
        self.shadows.clear()

    def _edit_optional_header(self):
        if self.other_files.pop("first/optional.h", None) is None:
            self.other_files["first/optional.h"] = ""

    def _edit_flags(self):
        targets = self.libraries | self.tests
        targets[self._any(targets)].definition += 1

    def _edit_links(self):
        self.tests[self._any(self.tests)].libraries = self._some(self.libraries, 2)

    def _edit_generator_input(self):
        self.other_files["undeclared.inc"] += "+1"

    def _edit_configured_value(self):
        self.configured_value += 1

    def _edit_glob(self):
        self.globbed ^= {self.generator.choice(["one", "two"])}

    def _edit_properties(self):
        properties = ["WILL_FAIL ON", "SKIP_RETURN_CODE 0", "PASS_REGULAR_EXPRESSION never", "REQUIRED_FILES none"]
        self.tests[self._any(self.tests)].properties = self.generator.choice(properties)

    def _edit_run_time_file(self):
        used_names = [name for test in self.tests.values() for name in test.run_time_files]
        self.digits[self._any(used_names or self.digits)] = self.generator.randint(1, 9)

    def _edit_deleted_data(self):
        self.digits.pop(self._any(["data/mapped.txt", "data/unmapped.txt", "kernel.cu", "kernels/add.cu"]), None)

    def _edit_generator(self):
        self.generator_script = self.generator_script.replace("GENERATED (", "GENERATED (1+")

    def _edit_linked_folder(self):
        self.links["first/sub"] = "../elsewhere"

    def _edit_new_test(self):
        name = f"test{len(self.tests)}"
        self.tests[name] = Target([self._new_source(name)], self._some(self.libraries, 2))

    def _edit_docs(self):
        self.other_files["docs/a.md"] += "More."

    def _any(self, names):
        return self.generator.choice(list(names))

    def _some(self, names, most):
        return self.generator.sample(list(names), self.generator.randint(0, min(most, len(names))))

    def _all_headers(self):
        return [*self.headers, "generated", "configured", "optional", "sub/nested"]

    def _new_source(self, name):
        self.sources[name] = Source(self._some(self._all_headers(), 2))
        return name

    def _main(self, name, test):
        functions = [name, *(source for library in test.libraries for source in self.libraries[library].sources)]
        terms = [f"{function}()" for function in functions]
        terms += [RUN_TIME_TERMS[file_name] for file_name in test.run_time_files]
        declarations = "".join(f"int {function}(void);\n" for function in functions)
        body = f'int sum = {" + ".join(terms)}; printf("%d", sum); return sum % 7 == 6;'
        return f"#include <dlfcn.h>\n#include <stdlib.h>{READS_DATA}{declarations}int main(void) {{ {body} }}\n"

    def _cmake_lists(self):
        text = f"""{CMAKE_START}
            set(CMAKE_POSITION_INDEPENDENT_CODE ON)
            set(VALUE {self.configured_value})
            configure_file(configured.h.in configured.h)
            add_custom_command(OUTPUT generated.h COMMAND sh ${{CMAKE_SOURCE_DIR}}/generate.sh generated.h)
            add_custom_target(generate DEPENDS generated.h)
            include_directories(first include ${{CMAKE_BINARY_DIR}})
            file(GLOB globbed globbed/*.c)
            {RUN_TIME_CMAKE}
        """
        for name, target in (self.libraries | self.tests).items():
            sources = " ".join(f"{source}.c" for source in target.sources)
            if name in self.tests:
                text += f"add_executable({name} {sources})\nadd_test(NAME {name} COMMAND {name})\n"
                text += f"set_tests_properties({name} PROPERTIES LABELS all {target.properties})\n"
            else:
                text += f"add_library({name} {target.kind} {sources} {'${globbed}' if name == 'lib0' else ''})\n"
            text += f"target_link_libraries({name} {' '.join(target.libraries)} m)\n"
            text += f"target_compile_definitions({name} PRIVATE DEFINITION={target.definition})\n"
            text += f"add_dependencies({name} generate)\n"
            text += f"set_target_properties({name} PROPERTIES UNITY_BUILD {int(target.is_unity_build)})\n"
            if target.precompiled_header:
                text += f"target_precompile_headers({name} PRIVATE <{target.precompiled_header}.h>)\n"
            if "table.txt" in target.run_time_files:
                text += f"target_sources({name} PRIVATE table.bin)\n"
        # Only one test declares the plugin, whichever load it.
        text += "add_dependencies(test0 plugin)\n"
        return text


def _includes(source):
    probe = '#undef OPTIONAL\n#if __has_include("optional.h")\n#define OPTIONAL 1\n#else\n#define OPTIONAL 0\n#endif\n'
    return "".join(probe if header == "optional" else f'#include "{header}.h"\n' for header in source.headers)


def _sum(source):
    return " + ".join([str(source.value), *(header.removeprefix("sub/").upper() for header in source.headers)])
