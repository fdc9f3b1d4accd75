"""Installing debs in an image that already has an earlier release, or has set up dpkg in its own way."""

import pytest

from tests.support.project import statuses

# deb NAME VERSION FILE [FIELD...] writes NAME_VERSION.deb, whose one file holds "NAME VERSION".
TOOLS = r"""
deb() {
    local root=/tmp/debs/$1-$2
    mkdir -p "$root/DEBIAN" "$root${3%/*}"
    echo "$1 $2" > "$root$3"
    printf '%s\n' "Package: $1" "Version: $2" 'Architecture: all' 'Maintainer: m' 'Description: d' "${@:4}" \
        > "$root/DEBIAN/control"
    [[ $3 != /etc/* ]] || echo "$3" > "$root/DEBIAN/conffiles"
    chmod -R go=rX "$root"
    dpkg-deb --root-owner-group --build "$root" "$1_$2.deb"
}
"""
SET_UP_IMAGE = r"""
mkdir /repository && cd /repository
deb blas 1 /opt/sdk/blas
deb solver 1 /opt/sdk/solver 'Depends: bash (>= 1), blas (= 1)'
deb fft 1 /opt/sdk/fft
deb fft-extras 1 /opt/sdk/extras 'Replaces: usurped'
deb tuned 1 /etc/tuned.conf
deb pruned 1 /etc/pruned.conf
dpkg --install *.deb
deb blas 9 /opt/sdk/blas
deb helper 1 /opt/sdk/helper
for file in *.deb; do
    dpkg-deb --field $file
    printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' $file $(stat -c %s $file) $(sha256sum < $file | cut -d' ' -f1)
done > Packages
rm -rf /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/repository ./' > /etc/apt/sources.list

apt-mark hold blas fft
echo changed > /etc/tuned.conf
rm /etc/pruned.conf
dpkg-divert --local --no-rename --divert /opt/sdk/tool.real /opt/sdk/tool
echo wrapper > /opt/sdk/tool
printf '%s\n' 'path-exclude=/usr/share/doc/*' force-confdef force-confold refuse-downgrade > /etc/dpkg/dpkg.cfg.d/own
"""


@pytest.fixture
def install(project, image):
    """Returns a function that builds packages with a script, installs them all, and returns how that stage ended."""
    project.write("image/set-up.sh", TOOLS + SET_UP_IMAGE)
    project.write("image/Dockerfile", f"FROM {image}\nCOPY set-up.sh /\nRUN bash -e /set-up.sh\n")
    images = {"sdk": {"dockerfile": "image/Dockerfile", "context": "image", "network": "none"}}
    place = {"image": "sdk", "container": {"network": "none"}}

    def run(build, packages, test="true"):
        stages = {
            "build": {"run": TOOLS + build, "packages": packages},
            "test": {"install": list(packages), "run": test},
        }
        result = project.configure(stages, images=images, defaults=place).run()
        assert statuses(result)["build"] == "passed", project.log("build")
        print(project.log("test"))
        return result.stages["test"]

    return run


def tree(path, **keys):
    """Return the script and the packages for an install tree whose one file holds "new"."""
    return f"mkdir -p $(dirname tree{path}); echo new > tree{path}", {"mine": {"tree": "tree", **keys}}


def test_the_stage_gets_the_debs_own_files_whatever_the_image_tells_dpkg(install):
    files = {"docs": "/usr/share/doc/x/sample", "tuned": "/etc/tuned.conf", "pruned": "/etc/pruned.conf"}
    files |= {"tool": "/opt/sdk/tool"}
    build = "\n".join(f"deb {name} 1 {path}" for name, path in files.items())
    test = "\n".join(f"grep -x '{name} 1' {path}" for name, path in files.items())
    assert install(build, {"all": "*.deb"}, test).status == "passed"


@pytest.mark.parametrize("version", ["0.1", "1", "2"])
def test_apt_adds_a_dependency_and_keeps_both_the_deb_and_the_package_that_pins_its_release(install, version):
    build, packages = tree("/opt/sdk/blas", name="blas", version=version, depends="helper")
    assert install(build, packages, "grep -x new /opt/sdk/blas; ls /opt/sdk/{helper,solver}").status == "passed"


def test_a_pin_between_the_stages_own_debs_still_counts(install):
    stage = install("deb aa 1 /opt/aa 'Depends: bb (= 2)'; deb bb 1 /opt/bb", {"all": "*.deb"})
    assert stage.status == "failed" and "aa : Depends: bb (= 2)" in stage.reason


@pytest.mark.parametrize(
    ("path", "keys", "owner"), [("/opt/sdk/fft", {}, "fft"), ("/opt/sdk/extras", {"name": "usurped"}, "fft-extras")]
)
def test_a_file_of_the_images_package_is_overwritten_only_with_replaces(install, path, keys, owner):
    stage = install(*tree(path, **keys))
    assert stage.status == "failed" and f"'replaces: {owner}'" in stage.reason
    assert install(*tree(path, replaces=owner, **keys), f"grep -x new {path}").status == "passed"


def test_a_tree_can_take_the_place_of_a_package_that_another_needs(install):
    stage = install(*tree("/opt/new", replaces="blas", conflicts="blas"))
    assert stage.status == "failed" and "'provides'" in stage.reason
    build, packages = tree("/opt/new", replaces="blas", conflicts="blas", provides="blas (= 1)")
    assert install(build, packages, "[ ! -e /opt/sdk/blas ]; ls /opt/sdk/solver").status == "passed"


def test_a_deb_that_removes_another_of_the_stages_fails_it(install):
    stage = install("deb aa 1 /opt/aa; deb bb 1 /opt/bb 'Conflicts: aa' 'Replaces: aa'", {"all": "*.deb"})
    assert stage.status == "failed"
