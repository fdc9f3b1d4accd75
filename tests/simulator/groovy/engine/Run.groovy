package simulator

import groovy.json.JsonOutput
import hudson.AbortException
import org.jenkinsci.plugins.workflow.steps.FlowInterruptedException

/** One build: what was asked for, what has happened so far, and the report that ends it. */
class Run {
    static final List<String> RESULTS = ['SUCCESS', 'UNSTABLE', 'FAILURE', 'NOT_BUILT', 'ABORTED']
    static Run current

    final File folder
    final Map request
    final Farm farm
    final Map<String, String> variables = new TreeMap(String.CASE_INSENSITIVE_ORDER)

    String result
    String description
    String displayName
    String commit
    Map jobProperties
    final Map<String, String> stages = [:]
    final Map<String, List<String>> stashes = [:]
    final Map<String, Integer> tests = [total: 0, failed: 0, skipped: 0]
    final List nodes = []
    final List triggered = []
    final List credentials = []
    final List events = []
    int flowNodes
    int deepestParallel

    private final OutputStream console

    Run(File folder, Map request) {
        this.folder = folder
        this.request = request
        farm = new Farm(request.agents)
        jobProperties = request.job_properties
        displayName = '#' + request.number
        console = new FileOutputStream(consoleFile, true)
    }

    static String worse(String one, String other) {
        RESULTS.indexOf(one) > RESULTS.indexOf(other) ? one : other
    }

    static String resultOf(Throwable failure) {
        failure instanceof FlowInterruptedException ? 'ABORTED' : 'FAILURE'
    }

    File getConsoleFile() {
        new File(folder, 'console.log')
    }

    void log(String line) {
        write((line + '\n').getBytes('UTF-8'))
    }

    void write(byte[] output) {
        console.write(output)
        if (Thread.currentThread() instanceof Strand) {
            Context.current().outputListeners*.call()
        }
    }

    void logFailure(Throwable failure) {
        if (failure instanceof FlowInterruptedException) {
            log(failure.reason)
        } else if (failure instanceof AbortException) {
            log('ERROR: ' + failure.message)
        } else {
            log(failure.toString() + place(failure))
        }
    }

    void markBuild(String outcome) {
        result = worse(result, outcome)
    }

    void markStage(String outcome) {
        String stage = Context.current().stage
        if (stages.containsKey(stage) && outcome != 'SUCCESS') {
            stages[stage] = worse(stages[stage], outcome)
        }
    }

    /** Ends the JVM instead of throwing, so that no `catch`, `finally` or `catchError` can hide a refusal. */
    static void refuse(String reason, int line = 0) {
        String refusal = reason + (line > 0 ? " (Jenkinsfile:$line)" : place(new Throwable()))
        current.log('REFUSED: ' + refusal)
        current.result = 'FAILURE'
        Processes.killAll()
        current.finish(refusal)
    }

    void finish(String refusal = null) {
        result = result ?: 'SUCCESS'
        log('Finished: ' + result)
        Map report = [
            refusal: refusal, result: result, description: description, commit: commit, stages: stages,
            job_properties: jobProperties, stashes: stashes, tests: tests, nodes: nodes, triggered: triggered,
            credentials: credentials, events: events, variables: variables, flow_nodes: flowNodes,
            deepest_parallel: deepestParallel,
        ]
        new File(folder, 'report.json').setText(JsonOutput.toJson(report), 'UTF-8')
        Runtime.runtime.halt(0)
    }

    private static String place(Throwable thrown) {
        def frame = thrown.stackTrace.find { it.fileName == ScriptLoader.NAME && it.lineNumber > 0 }
        frame ? " (Jenkinsfile:$frame.lineNumber)" : ''
    }
}
