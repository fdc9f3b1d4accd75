#!/bin/bash
# Checks the layout and the characters of CK's own sources. Run it in CK's folder.
set -euo pipefail

# Prints the C++ sources, and the files that also match the given tests of find.
sources() {
  find . -type f -not -path '*/build/*' -not -path '*/include/rapidjson/*' \
    \( -name '*.h' -o -name '*.[ch]pp' -o -name '*.h.in' -o -name '*.[ch]pp.in' -o -name '*.cl' "$@" \) -print0
}

# This must be 18.1.3, as in the image. Other releases lay some of these files out differently.
sources | xargs -0 -n 50 -P "$(nproc)" clang-format-18 --dry-run --Werror

# A commit from before one of these rules lacks its script, and has files that break the rule.
for check in script/check_ascii_only.sh script/check_no_crlf.sh; do
  if [[ -f $check ]]; then
    sources -o -name '*.inc' | xargs -0 -n 200 -P "$(nproc)" bash "$check"
  else
    echo "This commit has no $check, so that rule is not checked."
  fi
done
