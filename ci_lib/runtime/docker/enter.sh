# Runs once, as root, in a new container. It gives the stage's user a name and a home.
#
# Arguments: the token that ci-lib wrote to /ci-lib/token, and the stage's `container.user`, which may be empty.
# Output: the path of bash, and then the line "uid:gid name home".
# session.py reads both, and knows these exit statuses.
files_not_shared=70
no_bash=71
no_such_user=72

set -u
[ "$(cat /ci-lib/token 2>/dev/null)" = "$1" ] || exit $files_not_shared
bash=$(command -v bash) || exit $no_bash

# The owner is read from in here, since under rootless Docker it is not the caller's uid.
workspace_owner=$(stat -c %u:%g /workspace) || exit 1
user_and_group=${2:-$workspace_owner}
user=${user_and_group%%:*}

# Look the user up in the image, by name or by number.
name='' uid='' gid='' home=''
touch /etc/passwd /etc/group || exit 1
while IFS=: read -r entry_name _ entry_uid entry_gid _ entry_home _ || [ -n "$entry_name" ]; do
    if [ "$entry_name" = "$user" ] || [ "$entry_uid" = "$user" ]; then
        name=$entry_name uid=$entry_uid gid=$entry_gid home=$entry_home
        break
    fi
done </etc/passwd

# The image must know a user or a group that is given by name. Any number will do.
case $user in
    *[!0-9]*) [ -n "$uid" ] || exit $no_such_user ;;
    *) uid=$user ;;
esac
case $user_and_group in
    *:*) gid=${user_and_group#*:} ;;
    *) gid=${gid:-$uid} ;;
esac
case $gid in
    *[!0-9]*) gid=$(grep "^$gid:" /etc/group | cut -d: -f3) ;;
esac
[ -n "$gid" ] || exit $no_such_user

# A user without a home of its own gets one, and a group without a name gets one.
if [ ! -w "$home" ] || [ ! -d "$home" ] || [ "$(stat -c %u "$home")" != "$uid" ]; then
    name=${name:-ci-lib}
    home=/home/ci-lib
    mkdir -p "$home" && chown "$uid:$gid" "$home" || exit 1
    other_users=$(grep -v "^$name:" /etc/passwd)
    printf '%s\n%s\n' "$other_users" "$name:x:$uid:$gid::$home:/bin/bash" >/etc/passwd || exit 1
fi
grep -q "^[^:]*:[^:]*:$gid:" /etc/group || printf '\nci-lib:x:%s:\n' "$gid" >>/etc/group

# Without this, git refuses to work in a repository that another user owns.
printf '\n[safe]\n\tdirectory = *\n' >>/etc/gitconfig

if [ "$uid" != 0 ] && [ "$uid" != "${workspace_owner%:*}" ]; then
    # This is the workspace's second name, which has none of the stage's own mounts in it.
    chown -hR "$uid:$gid" /.ci-lib-workspace || exit 1
fi
printf '%s\n' "$bash" "$uid:$gid $name $home"
