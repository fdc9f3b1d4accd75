# Runs in the background of a stage's session. It starts and kills processes as launcher.py asks.
#
# Argument: a folder, which holds the pipes `requests` and `events`, and for each process N its script N.sh and the
# pipe N.output.
# Requests: "start N", "start-swept N" and "kill N PID". Events: "ready", "started N PID" and "exited N STATUS".
folder=$1
mark=${folder##*/}
# With job control each background process leads a process group, and does not ignore SIGINT.
set -m
exec 3<"$folder/requests" 4>"$folder/events"
# Scripts keep their temporary files here, since one that is killed cannot remove them.
ci_lib_scratch=$(mktemp -d)

# Kills the processes whose mark matches a pattern. That finds those which have left their process group.
kill_marked() {
    local file pid
    for file in $(grep -lszx -- "CI_LIB_TEST_PROCESS=$1" /proc/[0-9]*/environ); do
        pid=${file#/proc/}
        kill -KILL "${pid%/environ}"
    done
}

# Runs a script as a child of this shell, so that a test which kills its parent does not kill the supervisor.
run_script() {
    local number=$1
    set +m
    # A test may signal its whole process group to end its helpers. Its own exit status still counts.
    trap : HUP INT QUIT TERM USR1 USR2
    (
        export CI_LIB_TEST_PROCESS=$mark-$number
        source "$folder/$number.sh"
    ) >"$folder/$number.output" 2>&1
    exit
}

supervise() {
    local request=$1 number=$2 pid status
    set -m
    run_script "$number" </dev/null 4>&- &
    pid=$!
    # If ci-lib has died, the test must still be killed below.
    trap '' PIPE
    trap 'kill -KILL -- "-$pid"' TERM
    echo "started $number $pid" >&4 && wait "$pid"
    status=$?
    # What a test leaves behind must not share a GPU with the next one.
    kill -KILL -- "-$pid"
    if [[ $request == start-swept ]]; then kill_marked "$mark-$number"; fi
    echo "exited $number $status" >&4
}

echo ready >&4
while read -r request number pid <&3; do
    case $request in
        start | start-swept) supervise "$request" "$number" 3<&- & ;;
        kill)
            kill -KILL -- "-$pid"
            kill_marked "$mark-$number"
            ;;
    esac
done
# ci-lib has closed the pipe, or has died. Each supervisor kills its group, whose processes may have dropped the mark.
kill -TERM $(jobs -pr)
kill_marked "$mark-[0-9]*"
rm -rf -- "$ci_lib_scratch"
