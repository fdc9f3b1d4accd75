# Runs as root. It installs the debs in its arguments, and asks apt only for what they need and the image lacks.
export DEBIAN_FRONTEND=noninteractive LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin"
if ! command -v dpkg >/dev/null; then
    echo 'The image has no dpkg.'
    exit 1
fi

dpkg_output=$(dpkg --force-unsafe-io --force-confnew --install "$@" 2>&1)
status=$?
if [[ $status = 0 || $dpkg_output != *'dependency problem'* ]]; then
    printf '%s\n' "$dpkg_output"
    exit $status
fi

echo 'The image lacks dependencies of these packages; asking apt for them.'
apt-get update --quiet
apt-get install --quiet --yes --fix-broken --no-remove --no-install-recommends --allow-downgrades "$@" || exit 1
# apt may have preferred a repository's package of the same name and version.
dpkg --force-unsafe-io --force-confnew --install "$@"
