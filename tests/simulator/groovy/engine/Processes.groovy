package simulator

import groovy.transform.CompileStatic
import org.jenkinsci.plugins.workflow.steps.FlowInterruptedException

/** Runs and signals processes. Like Jenkins, it knows its own by a random cookie in their environment. */
@CompileStatic
class Processes {
    private static final long PATIENCE_MILLISECONDS = 20000
    private static final long KILL_WAIT_MILLISECONDS = 5000
    private static final long POLL_MILLISECONDS = 50
    private static int cookies

    /** Each cookie starts with the build's, so that one search finds them all. */
    static String newCookie() {
        buildCookie() + '-' + (++cookies) + '-'
    }

    /**
     * Returns the exit status. The process writes to a log in `control`, or its standard output to `stdout`
     * if that is given. The log is copied to the console for as long as the agent is connected.
     */
    static int run(List<String> command, Map<String, String> variables, File control, File stdout) {
        Strand strand = Strand.current()
        Lease lease = strand.context.lease
        String cookie = newCookie()
        StepLog log = new StepLog(new File(control, 'jenkins-log.txt'))
        strand.context.directory.mkdirs()
        ProcessBuilder.Redirect toLog = ProcessBuilder.Redirect.appendTo(log.file)
        ProcessBuilder builder = new ProcessBuilder(command)
            .directory(strand.context.directory)
            .redirectInput(new File('/dev/null'))
            .redirectOutput(stdout == null ? toLog : ProcessBuilder.Redirect.to(stdout))
            .redirectError(toLog)
        builder.environment().clear()
        builder.environment().putAll(variables)
        builder.environment().put('JENKINS_SERVER_COOKIE', cookie)
        // A process may give up Jenkins' cookies, but must not outlive the simulator.
        builder.environment().put('SIMULATED_BUILD', buildCookie())
        Process process = builder.start()
        Thread.startDaemon {
            process.waitFor()
            Scheduler.post { strand.wake() }
        }
        Closure<Boolean> hasEnded = {
            Scheduler.after(POLL_MILLISECONDS) { strand.wake() }
            if (!lease.connected) {
                return false
            }
            boolean ended = !process.isAlive()
            log.copyToConsole()
            return ended
        }
        try {
            strand.await(hasEnded)
        } catch (FlowInterruptedException interruption) {
            if (lease.connected) {
                terminate(cookie, hasEnded)
            }
            // Jenkins forgets the interruption if the script still exits with 0.
            if (!lease.connected || process.isAlive() || process.exitValue() != 0) {
                throw interruption
            }
        }
        process.exitValue()
    }

    static void killAll() {
        signal(buildCookie(), 'KILL')
    }

    static void signal(String cookie, String name) {
        send(name, familyOf(cookie))
    }

    private static String buildCookie() {
        Run.current.request.get('cookie')
    }

    private static void terminate(String cookie, Closure<Boolean> hasEnded) {
        Run.current.log('Sending interrupt signal to process')
        Thread.startDaemon { terminateChildrenFirst(cookie) }
        long deadline = System.currentTimeMillis() + PATIENCE_MILLISECONDS
        Strand.current().awaitRegardless { hasEnded.call() || System.currentTimeMillis() > deadline }
        if (!hasEnded.call()) {
            Run.current.log('After 20s process did not stop')
        }
    }

    /** Jenkins waits for each process to end before it signals the next, until its patience is used up. */
    private static void terminateChildrenFirst(String cookie) {
        long deadline = System.currentTimeMillis() + KILL_WAIT_MILLISECONDS
        for (String id : familyOf(cookie).toList().reverse()) {
            send('TERM', [id])
            while (new File('/proc/' + id).exists() && System.currentTimeMillis() < deadline) {
                Thread.sleep(POLL_MILLISECONDS)
            }
        }
    }

    /** The processes that have the cookie and their descendants, each before its children. */
    private static Set<String> familyOf(String cookie) {
        Set<String> ids = new LinkedHashSet<String>()
        for (String id : new File('/proc').list()) {
            if (Character.isDigit(id.charAt(0)) && read('/proc/' + id + '/environ').contains(cookie)) {
                addFamily(id, ids)
            }
        }
        ids
    }

    private static void send(String signalName, Collection<String> ids) {
        if (!ids.isEmpty()) {
            new ProcessBuilder('/bin/sh', '-c', 'kill -s ' + signalName + ' ' + ids.join(' ') + ' 2>/dev/null')
                .start().waitFor()
        }
    }

    private static void addFamily(String id, Set<String> ids) {
        if (!ids.add(id)) {
            return
        }
        for (String task : new File('/proc/' + id + '/task').list() ?: new String[0]) {
            for (String child : read('/proc/' + id + '/task/' + task + '/children').tokenize()) {
                addFamily(child, ids)
            }
        }
    }

    private static String read(String path) {
        try {
            return new String(new File(path).bytes, 'ISO-8859-1')
        } catch (IOException ignored) {
            // The process has ended, or is another user's.
            return ''
        }
    }
}
