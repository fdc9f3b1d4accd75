# Runs as root. It installs the debs in its arguments, and asks apt only for what they need and the image lacks.
# It succeeds only if the stage will find the debs' own files, however the image has set up dpkg.
export DEBIAN_FRONTEND=noninteractive LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin"
debs=("$@")
names=()

main() {
    if ! command -v dpkg >/dev/null; then
        echo 'The image has no dpkg.'
        exit 127
    fi
    for deb in "${debs[@]}"; do
        names+=("$(dpkg-deb --field "$deb" Package)")
    done

    if ! install_debs; then
        [[ $dpkg_output = *'dependency problem'* && $dpkg_output != *'trying to overwrite'* ]] || fail_with_dpkg_output
        echo 'The image lacks dependencies of these packages; asking apt for them.'
        relax_pins
        install_dependencies || exit 1
        # apt may have preferred a repository's package of the same name, and has obeyed the image's settings.
        install_debs || fail_with_dpkg_output
    fi
    printf '%s\n' "$dpkg_output"
    require_all_installed
    require_no_file_withheld
    undo_diversions
}

is_ours() {
    [[ " ${names[*]} " = *" ${1%%:*} "* ]]
}

install_debs() {
    # Slim images tell dpkg to leave out folders such as /usr/share/doc. Of such rules, the last one counts.
    local every_file=(--path-include='*')
    # A configuration file is installed even if the image has changed or removed it.
    local new_conffiles=(--force-confnew,confask,confmiss --refuse-confold,confdef)
    local options=(--force-unsafe-io,downgrade,hold "${every_file[@]}" "${new_conffiles[@]}")
    dpkg_output=$(dpkg "${options[@]}" --install "${debs[@]}" 2>&1)
}

fail_with_dpkg_output() {
    printf '%s\n' "$dpkg_output"
    exit 1
}

# An SDK's packages often depend on the released version of the very library that is being tested. dpkg does not mind,
# but apt would remove them or give up. So the image's packages are made to accept any version of these debs.
relax_pins() {
    local status=/var/lib/dpkg/status
    awk -v names=" ${names[*]} " '
        function is_ours(name) { sub(/:.*/, "", name); return index(names, " " name " ") }
        $1 == "Package:" { package = $2 }
        /^(Pre-)?Depends:/ && !is_ours(package) {
            rest = $0
            $0 = ""
            while (match(rest, /[^ ]+ \([^)]*\)/)) {
                relation = substr(rest, RSTART, RLENGTH)
                name = substr(relation, 1, index(relation, " ") - 1)
                if (is_ours(name)) print "Ignoring that " package " asks for " relation "." > "/dev/stderr"
                $0 = $0 substr(rest, 1, RSTART - 1) (is_ours(name) ? name : relation)
                rest = substr(rest, RSTART + RLENGTH)
            }
            $0 = $0 rest
        }
        { print }
    ' $status > $status-relaxed && mv $status-relaxed $status
}

install_dependencies() {
    apt-get update --quiet
    apt-get install --quiet --yes --fix-broken --no-remove --no-install-recommends --allow-downgrades \
        --option Dpkg::Options::=--force-confold "${debs[@]}"
}

# dpkg succeeds although one of the debs has removed another, and can be set up to skip some.
require_all_installed() {
    local deb name version
    for deb in "${debs[@]}"; do
        read -r name version < <(dpkg-deb --show --showformat='${Package}:${Architecture} ${Version}\n' "$deb")
        case $(dpkg-query --show --showformat='${Version} ${db:Status-Status}' "$name" 2>/dev/null) in
            "$version installed" | "$version triggers-"*) ;;
            *) echo "dpkg has skipped or removed ${deb##*/}."; exit 1 ;;
        esac
    done
}

# dpkg keeps the files of an installed package that says that it replaces one of the debs, and still succeeds.
require_no_file_withheld() {
    local line
    while read -r line; do
        if [[ $line =~ ^'Replaced by files in installed package '([^ ]+) ]] && ! is_ours "${BASH_REMATCH[1]}"; then
            exit 1
        fi
    done <<< "$dpkg_output"
}

# Where the image diverts a path, dpkg has put the deb's file aside and left the image's own in its place.
undo_diversions() {
    local line path
    while IFS= read -r line; do
        if [[ $line = /* ]]; then
            path=$line
        elif [[ $line =~ ^('locally diverted'|'diverted by '([^ ]+))' to: '(.*) ]]; then
            local diverter=${BASH_REMATCH[2]} aside=${BASH_REMATCH[3]}
            if ! is_ours "${diverter:-/}" && [[ ! $path -ef $aside ]]; then
                echo "The image diverts $path; putting the package's own file there."
                cp --archive --remove-destination --no-target-directory "$aside" "$path" || exit 1
            fi
        fi
    done < <(dpkg-query --listfiles "${names[@]}" | grep --before-context=1 '^\(locally \)\?diverted ')
}

main
