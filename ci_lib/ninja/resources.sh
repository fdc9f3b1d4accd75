# Prints what a stage may use of its machine, as lines of a word and its values: "cores N", "memory BYTES" and
# "quota MICROSECONDS PERIOD". A word may come several times, and then the lowest counts.
#
# /proc/meminfo and nproc show the whole machine even in a container, so each control group above this process is
# asked too.
echo "cores $(nproc)"
while read -r name kilobytes _; do
    if [[ $name == MemAvailable: ]]; then echo "memory $((kilobytes * 1024))"; fi
done </proc/meminfo

describe_group() {
    local folder=$1 file
    for file in memory.max memory.high memory.limit_in_bytes; do
        if [[ -r $folder/$file ]]; then echo "memory $(<"$folder/$file")"; fi
    done
    if [[ -r $folder/cpu.max ]]; then echo "quota $(<"$folder/cpu.max")"; fi
    if [[ -r $folder/cpu.cfs_quota_us ]]; then
        echo "quota $(<"$folder/cpu.cfs_quota_us") $(<"$folder/cpu.cfs_period_us")"
    fi
}

while IFS=: read -r _ controllers group; do
    # In a container, the group's own folder is at the top, whatever this file calls it.
    while true; do
        describe_group "/sys/fs/cgroup/$controllers$group"
        [[ $group == /?* ]] || break
        group=${group%/*}
    done
done </proc/self/cgroup
