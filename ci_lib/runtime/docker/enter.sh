# Runs once as root in a new container. Gives the stage's user a name and a home, and prints bash's
# path, then "uid:gid name home". The arguments are the token in /ci-lib/token, and the user asked for, if any.
set -u
[ "$(cat /ci-lib/token 2>/dev/null)" = "$1" ] || exit 70
bash=$(command -v bash) || exit 71

# Seen from in here, which under rootless Docker is not the caller's uid.
owner=$(stat -c %u:%g /workspace) || exit 1
wanted=${2:-$owner}
user=${wanted%%:*}
name='' uid='' gid='' home=''
touch /etc/passwd /etc/group || exit 1
while IFS=: read -r n _ u g _ h _ || [ -n "$n" ]; do
    if [ "$n" = "$user" ] || [ "$u" = "$user" ]; then
        name=$n uid=$u gid=$g home=$h
        break
    fi
done </etc/passwd
case $user in *[!0-9]*) [ -n "$uid" ] || exit 72 ;; *) uid=$user ;; esac
case $wanted in *:*) gid=${wanted#*:} ;; *) gid=${gid:-$uid} ;; esac
case $gid in *[!0-9]*) gid=$(grep "^$gid:" /etc/group | cut -d: -f3) ;; esac
[ -n "$gid" ] || exit 72

if [ ! -w "$home" ] || [ ! -d "$home" ] || [ "$(stat -c %u "$home")" != "$uid" ]; then
    name=${name:-ci-lib} home=/home/ci-lib
    mkdir -p "$home" && chown "$uid:$gid" "$home" || exit 1
    others=$(grep -v "^$name:" /etc/passwd)
    printf '%s\n%s\n' "$others" "$name:x:$uid:$gid::$home:/bin/bash" >/etc/passwd || exit 1
fi
grep -q "^[^:]*:[^:]*:$gid:" /etc/group || printf '\nci-lib:x:%s:\n' "$gid" >>/etc/group
printf '\n[safe]\n\tdirectory = *\n' >>/etc/gitconfig
if [ "$uid" != 0 ] && [ "$uid" != "${owner%:*}" ]; then
    # By its second name, under which the stage's own mounts are not.
    chown -hR "$uid:$gid" /.ci-lib-workspace || exit 1
fi
printf '%s\n' "$bash" "$uid:$gid $name $home"
