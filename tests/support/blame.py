"""A project whose test stage installs a deb, and whose main branch has left a record."""

BUILD = {"run": "mkdir -p tree/opt/lib && cp lib/* tree/opt/lib", "packages": {"lib": {"tree": "tree", "version": "1"}}}


def configure(project, *, suite=None, stage=None, **keys):
    """Pack the folder `lib` into a deb, and run the programs in `t` where it is installed."""
    tests = {"all": {"runner": "programs", "path": "t/*", **(suite or {})}}
    project.write(".gitignore", ".ci-lib\n")
    project.configure({"build": BUILD, "test": {"install": "lib", "tests": tests, **(stage or {})}}, **keys)


def write_checks(project, *names):
    """Write a test for each name, which runs the installed script of that name."""
    for name in names:
        project.write(f"t/{name}", f'#!/bin/bash\n. "$CI_PREFIX/opt/lib/{name}"\n', mode=0o755)


def write_library(project, **scripts):
    for name, script in scripts.items():
        project.write(f"lib/{name}", f"{script}\n")


def record_main(project, **options):
    """Commit and run the main branch, and then start a branch from it. Return the commit."""
    commit = project.commit()
    project.run(**options)
    project.git("switch", "--quiet", "--create", "change")
    return commit
