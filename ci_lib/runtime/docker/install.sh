# Runs as root. Installs the debs in the arguments, and asks apt only for what they need and the image lacks.
export DEBIAN_FRONTEND=noninteractive LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin"
command -v dpkg >/dev/null || { echo 'The image has no dpkg.'; exit 1; }

said=$(dpkg --force-unsafe-io --force-confnew --install "$@" 2>&1)
status=$?
case $status:$said in
    [!0]*'dependency problem'*) echo 'The image lacks dependencies of these packages; asking apt for them.' ;;
    *) printf '%s\n' "$said"; exit $status ;;
esac

apt-get update --quiet
apt-get install --quiet --yes --fix-broken --no-remove --no-install-recommends --allow-downgrades "$@" || exit 1
# apt may have preferred a repository's package of the same name and version.
dpkg --force-unsafe-io --force-confnew --install "$@"
