# Fails if a file's mode differs from what it was at CI_BASE, unless a commit since then has the line
#   Mode-Change: path/of/the/file
set -euo pipefail

if [[ -z $CI_BASE ]]; then
    echo "There is no commit to compare with: this needs a branch off ci.yaml's main_branch, and its history."
    exit 1
fi

meant=$(git log --format=%B "$CI_BASE..HEAD" | sed -n 's/[[:space:]]*$//; s/^Mode-Change: *//p')

git diff --raw -z --find-renames --diff-filter=MRT "$CI_BASE" -- | {
    accidents=0
    while read -r -d '' old new _ _ kind && IFS= read -r -d '' path; do
        [[ $kind != R* ]] || IFS= read -r -d '' path
        old=${old#:}
        if [[ $old == "$new" ]]; then
            continue
        elif [[ $'\n'$meant$'\n' == *$'\n'"$path"$'\n'* ]]; then
            echo "$path: mode $old became $new, on purpose"
        else
            echo "$path: mode $old became $new. Undo that, or put 'Mode-Change: $path' in a commit message."
            accidents=$((accidents + 1))
        fi
    done
    echo "Accidental changes of mode since $CI_BASE: $accidents"
    ((accidents == 0))
}
