import ci_lib
from ci_lib.jenkins.jenkinsfile.sparse_paths import sparse_paths


def test_git_checks_out_the_cone_and_the_configuration(project):
    kept = ["top", "a b/above", "a b/gemm/deep/own", "cost$/x", "shared/cmake/x", "shared/doc/x", "ci/more.yaml"]
    for name in [*kept, "a b/conv/x", "a b/gemm2/x", "ci/other", "other/a b/gemm/x"]:
        project.write(name, "")
    project.configure({"test": {"run": "true"}}, root="a b/gemm", sparse=["cost$", "shared/cmake", "shared"])
    project.commit()

    paths = sparse_paths(ci_lib.load(project.root / "ci.yaml", project.root / "ci/more.yaml"))
    # The Git plugin reads two dollar signs as one.
    project.write(".git/info/sparse-checkout", "\n".join(paths).replace("$$", "$"))
    project.git("-c", "core.sparseCheckout=true", "read-tree", "-mu", "HEAD")

    present = [name for name in project.git("ls-files").splitlines() if (project.root / name).exists()]
    assert sorted(present) == sorted([*kept, "ci.yaml"])
    assert "/cost$$/" in paths
