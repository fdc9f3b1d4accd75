"""The content tag of an image, and what is read from its Dockerfile. No engine is asked."""

import shutil
import subprocess
import sys

import pytest

from ci_lib.config.containers import Image
from ci_lib.runtime import choose_runtime
from ci_lib.runtime.docker.image_build import ImageBuild
from ci_lib.runtime.image_spec import image_of
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.snapshot import take_snapshot
from tests.support.project import Project
from tests.support.staging import plan_of


@pytest.fixture(autouse=True)
def no_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")


def identity(project, source=None, **image):
    """Return what a cache key would know an image with these keys by."""
    plan = plan_of(project.configure({"a": {"image": "own", "run": "true"}}, images={"own": image}))
    spec = image_of(plan.jobs["a"], plan, source or project.root)
    return choose_runtime("docker").expected_image_id(spec, Deadline())


def in_both(project, tmp_path, **image):
    """Return the image's identity, and assert that the checkout and its snapshot agree on it."""
    in_checkout = identity(project, **image)
    shutil.rmtree(tmp_path / "snapshot", ignore_errors=True)
    take_snapshot(project.root, tmp_path / "snapshot", Deadline())
    assert identity(project, tmp_path / "snapshot", **image) == in_checkout
    return in_checkout


@pytest.mark.parametrize("is_repository", [True, False])
@pytest.mark.parametrize("context", [".", "ci", "link", "ci/nested", "ci/nested/deep"])
def test_only_tracked_and_unignored_files_count(project, tmp_path, context, is_repository):
    nested = Project(project.root / "ci/nested")
    for repository in project, nested:
        repository.write(".gitignore", "*.o\n")
    nested.write("deep/kept", "1")
    nested.commit()
    project.write("Dockerfile", "FROM scratch")
    (project.root / "link").symlink_to("ci")
    if not is_repository:
        shutil.rmtree(project.root / ".git")
    image = {"dockerfile": "Dockerfile", "context": context}
    first = in_both(project, tmp_path, **image)
    project.write("ci/ignored.o", "")
    nested.write("deep/ignored.o", "")
    (nested.root / "deep/empty").mkdir()
    assert in_both(project, tmp_path, **image) == first is not None
    nested.write("deep/kept", "1", 0o755)
    assert in_both(project, tmp_path, **image) not in (first, None)


def test_the_last_matching_line_of_dockerignore_decides(project):
    project.write("ci/Dockerfile", "FROM scratch")
    project.write("ci/.dockerignore", "# notes\n**/docs\n!a/b/docs/kept\n/\n")
    image = {"dockerfile": "ci/Dockerfile", "context": "ci"}
    first = identity(project, **image)
    project.write("ci/a/b/docs/page", "")
    assert identity(project, **image, registry="127.0.0.1:1/ci") == first
    project.write("ci/a/b/docs/kept", "")
    assert identity(project, **image) != first


@pytest.mark.parametrize(
    "image",
    [{"dockerfile": "out/Dockerfile"}, {"dockerfile": "Dockerfile", "context": "out"}, {"ref": "127.0.0.1:1/ci"}],
)
def test_an_image_that_cannot_be_resolved_has_no_identity(project, tmp_path, image):
    for name, text in {".gitignore": "out", "Dockerfile": "FROM scratch", "out/Dockerfile": "FROM scratch"}.items():
        project.write(name, text)
    assert in_both(project, tmp_path, **image) is None


def test_a_ref_with_a_digest_is_known_by_it(project):
    assert identity(project, ref=f"127.0.0.1:1/ci:1@sha256:{'a' * 64}") == f"sha256:{'a' * 64}"


def test_the_docker_sdk_is_not_loaded_before_it_is_needed():
    script = "import sys, ci_lib.runtime.docker.runtime, ci_lib.executor.stage; sys.exit('docker' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def image_build(project, text, **arguments):
    project.write("Dockerfile", text)
    return ImageBuild(Image(dockerfile="Dockerfile", args=arguments), "own", project.root, Deadline())


@pytest.mark.parametrize(
    ("text", "needs_it"),
    [
        ("# escape=\\\n# syntax = own/frontend\nFROM a", True),
        ("FROM a\nrun \\\n  # why\n  --mount=type=cache,target=/c make", True),
        ("FROM a\nRUN <<EOF\ntrue\nEOF", True),
        ("FROM a\nCOPY <<-'EOF' /b\ntext\nEOF", True),
        ("FROM a\nCOPY --from=b --link c /", True),
        ("FROM --platform=$BUILDPLATFORM a", True),
        ("FROM a AS b-amd64\nFROM b-${TARGETARCH}", True),
        ("# escape=`\nFROM a\nRUN `\n\n  --mount=type=cache,target=/c make", True),
        ("# escape=`\nFROM a\nWORKDIR c:\\\nRUN --mount=type=cache,target=/c make", True),
        ("FROM a\n# escape=`\nRUN echo `\nRUN --mount=type=cache,target=/c make", True),
        ("FROM a\nARG TARGETARCH", False),
        ("FROM a\n# syntax=own/frontend\n# RUN --mount=type=cache", False),
        ("FROM a\nRUN tool --mount x && echo 'a <<b' $((1 <<n)) && cat <<<word", False),
        ("FROM a\nCOPY --chown=1 b /", False),
    ],
)
def test_buildkit_is_used_only_where_a_line_needs_it(project, text, needs_it):
    assert bool(image_build(project, text).buildkit_line()) == needs_it


def test_the_names_of_base_images_are_filled_with_the_arguments(project):
    text = 'ARG V=1\nARG OS="os"\nFROM --platform=linux/amd64 a/$OS:${V} AS one\nARG OS=no\nfrom ${NONE:-b}/$OS'
    assert image_build(project, text, V="2").base_images() == ["a/os:2", "b/os"]


def test_a_continued_from_line_follows_the_escape_directive(project):
    assert image_build(project, "# escape=`\nFROM `\n  a:1").base_images() == ["a:1"]


def test_the_images_that_files_are_copied_from_count_as_used(project):
    text = "FROM a\nCOPY --from=b/c:1 d /\nRUN --mount=type=bind,from=e,target=/e true"
    assert image_build(project, text).used_images() == ["a", "b/c:1", "e"]


def test_the_builder_supplies_only_the_platform_arguments_that_have_no_other_value(project):
    text = "FROM a\nARG TARGETARCH TARGETOS=linux\nARG BUILDARCH\nARG OTHER"
    assert image_build(project, text, BUILDARCH="arm64").platform_arguments() == {"TARGETARCH"}


def test_a_dockerfiles_own_dockerignore_takes_the_place_of_the_contexts(project):
    for name, text in {"Dockerfile": "FROM a", "Dockerfile.dockerignore": "*.md", "ci/.dockerignore": "*.txt"}.items():
        project.write(name, text)
    image = {"dockerfile": "Dockerfile", "context": "ci"}
    first = identity(project, **image)
    project.write("ci/notes.md", "")
    assert identity(project, **image) == first
    project.write("ci/notes.txt", "")
    assert identity(project, **image) != first
