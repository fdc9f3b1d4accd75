"""Hands packages over: from the stage that makes them to the run's folder, and from there to later stages."""

import os
from collections.abc import Mapping
from pathlib import Path

from ci_lib.config.packages import CTestFolder, Tree
from ci_lib.errors import ServiceFault, StageFailed
from ci_lib.packages import deb, transfer
from ci_lib.plan.model import Job
from ci_lib.results.run import StageResult, StoredFile
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.files import WorkspaceFiles
from ci_lib.workspace.folder import StageFolder


def store_packages(
    job: Job,
    workspace_files: WorkspaceFiles,
    stage_folder: StageFolder,
    run_folder: Path,
    deadline: Deadline,
    test_trees: Mapping[str, Path],
) -> dict[str, tuple[StoredFile, ...]]:
    """Put all of the stage's packages into the run's folder, or none. Return each package's id with its debs.

    `test_trees` has, for each `ctest` package, the folder that becomes / in its deb.
    """
    debs_by_package: dict[str, list[Path]] = {}
    for name, source in job.stage.packages.items():
        if isinstance(source, Tree):
            _require_own_tree(name, source, workspace_files)
            tree = source.with_git_version(job.version) if job.version else source
            debs = [_pack_tree(name, tree, stage_folder, deadline)]
        elif isinstance(source, CTestFolder):
            debs = [_pack_tests(name, test_trees[name], stage_folder, deadline)]
        else:
            debs = _find_debs(name, source if isinstance(source, list) else source.debs, workspace_files)
        debs_by_package[job.package_id(name)] = debs

    stored_packages = {}
    try:
        for package_id, debs in debs_by_package.items():
            stored_packages[package_id] = tuple(_store_deb(path, package_id, run_folder, deadline) for path in debs)
    except BaseException:
        for package_id in debs_by_package:
            files.remove_tree(_folder_of(package_id, run_folder))
        raise
    return stored_packages


def _require_own_tree(name: str, tree: Tree, workspace_files: WorkspaceFiles) -> None:
    """Fail the stage unless it wrote a file of the tree, or the whole tree is source, as headers or data are."""
    hint = "Install the package's files there in a step."
    folder = workspace_files.as_written(tree.tree)
    names = workspace_files.files_of_tree(tree.tree)
    if not names:
        raise StageFailed(f"package {name}: the tree {folder} is missing or holds no file", hint=hint)
    if not all(map(workspace_files.origin_of, names)):
        return
    received_names = [file_name for file_name in names if not workspace_files.is_from_checkout(file_name)]
    if not received_names and not all(map(_is_placeholder, names)):
        return
    example = (received_names or names)[0]
    origin = workspace_files.origin_of(example)
    raise StageFailed(
        f"package {name}: {example} came with {origin}; this stage wrote nothing in the tree {folder}", hint=hint
    )


def _is_placeholder(file_name: str) -> bool:
    """Return whether a file may only be there to keep its folder in git, as `.gitkeep` is."""
    return os.path.basename(file_name).upper().startswith((".", "README"))


def _pack_tree(name: str, tree: Tree, stage_folder: StageFolder, deadline: Deadline) -> Path:
    """Make a deb from a folder into which the stage has installed its files."""
    root = stage_folder.workspace / tree.tree
    with transfer.failing_on_unreadable_files(f"package {name}", stage_folder.workspace):
        return deb.pack_tree(root.resolve(), name, tree, stage_folder.root / "packed" / name, deadline)


def _pack_tests(name: str, root: Path, stage_folder: StageFolder, deadline: Deadline) -> Path:
    # The prefix keeps a name like "tests" from being that of a package of the distribution.
    description = Tree(tree=".", name=f"ci-lib-{name.lower().replace('_', '-')}")
    return deb.pack_tree(root, name, description, stage_folder.root / "packed" / name, deadline)


def _find_debs(name: str, patterns: list[str], workspace_files: WorkspaceFiles) -> list[Path]:
    """Return the debs that the stage has built itself. Each pattern must match one, unless it excludes."""
    problems = []
    for pattern in patterns:
        if not pattern.startswith("!") and not workspace_files.written_by_stage([pattern]):
            problems.append(workspace_files.explain_no_match([pattern]))
    unreadable = workspace_files.explain_unreadable(patterns)
    if unreadable:
        problems.append(unreadable)
    if problems:
        raise StageFailed(f"package {name}: {'; '.join(problems)}")

    debs_by_file_name: dict[str, Path] = {}
    for match in workspace_files.written_by_stage(patterns):
        path = workspace_files.root / match
        # This fails the stage if the file is not a whole deb.
        deb.data_member(path)
        if not path.name.isprintable():
            raise StageFailed(f"package {name}: the name {path.name!a} is not printable UTF-8; rename the file")
        if debs_by_file_name.get(path.name, path) != path:
            raise StageFailed(f"package {name}: two files are named {path.name}; narrow the glob")
        debs_by_file_name[path.name] = path
    if not debs_by_file_name:
        raise StageFailed(f"package {name}: {workspace_files.explain_no_match(patterns)}")
    return list(debs_by_file_name.values())


def _folder_of(package_id: str, run_folder: Path) -> Path:
    return run_folder / "packages" / package_id


def _store_deb(source: Path, package_id: str, run_folder: Path, deadline: Deadline) -> StoredFile:
    target = _folder_of(package_id, run_folder) / source.name
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source.resolve(), target)
    except OSError:
        transfer.copy_file(source, target, deadline)
    target.chmod(0o644)
    return transfer.record_of(target, run_folder, deadline)


def receive_packages(
    job: Job,
    finished_stages: Mapping[str, StageResult],
    stage_folder: StageFolder,
    run_folder: Path,
    deadline: Deadline,
) -> list[Path]:
    """Put the packages that the job receives among its inputs, and return the debs that it installs."""
    debs_to_install = []
    for package_input in job.package_inputs:
        producer = finished_stages[package_input.producer]
        stored_debs = producer.packages.get(package_input.package, ())
        if producer.status.succeeded and not stored_debs:
            raise ServiceFault(f"the result of {package_input.producer} names no package {package_input.package}")
        for stored_deb in stored_debs:
            target = stage_folder.packages / package_input.folder / Path(stored_deb.path).name
            target.parent.mkdir(exist_ok=True)
            target.parent.chmod(0o755)
            source = transfer.verified_path(stored_deb, run_folder, deadline)
            if package_input.install:
                files.link_or_copy(source, target)
                # The files of a build's tests go into the workspace instead.
                if not package_input.holds_tests:
                    debs_to_install.append(target)
            else:
                # Through a link, a stage that signs the deb in place would change the run's own copy.
                transfer.copy_file(source, target, deadline)
    return deb.one_deb_per_package(debs_to_install)
