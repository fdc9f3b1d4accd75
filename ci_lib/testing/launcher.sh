# Runs in the background of a stage's session. It starts and kills processes as launcher.py asks.
#
# Argument: a folder, which holds the pipes `requests` and `events`, and for each process N its script N.sh and the
# pipe N.output.
# Requests: "start N" and "kill N PID". Events: "ready", "started N PID" and "exited N STATUS".
folder=$1
# With job control each background process leads a process group, and does not ignore SIGINT.
set -m
exec 3<"$folder/requests" 4>"$folder/events"

# Kills the processes whose mark matches a pattern. That finds those which have left their process group.
kill_marked() {
    local file pid
    for file in $(grep -lszx -- "CI_LIB_TEST_PROCESS=$1" /proc/[0-9]*/environ); do
        pid=${file#/proc/}
        kill -KILL "${pid%/environ}"
    done
}

supervise() {
    local number=$1 pid status
    set -m
    (
        export CI_LIB_TEST_PROCESS=$mark-$number
        source "$folder/$number.sh"
    ) </dev/null >"$folder/$number.output" 2>&1 3<&- 4>&- &
    pid=$!
    echo "started $number $pid" >&4
    wait "$pid"
    status=$?
    # What a test leaves behind must not share a GPU with the next one.
    kill -KILL -- "-$pid"
    echo "exited $number $status" >&4
}

mark=${folder##*/}
echo ready >&4
while read -r request number pid <&3; do
    case $request in
        start) supervise "$number" 3<&- & ;;
        kill)
            kill -KILL -- "-$pid"
            kill_marked "$mark-$number"
            ;;
    esac
done
# ci-lib has closed the pipe, or has died.
kill_marked "$mark-[0-9]*"
