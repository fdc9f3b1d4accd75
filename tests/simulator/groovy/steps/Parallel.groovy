package simulator

import hudson.AbortException
import org.jenkinsci.plugins.workflow.steps.FlowInterruptedException

/** One call of `parallel`. */
class Parallel {
    // Jenkins saves the program by recursion, which overflows its stack at about this depth.
    private static final int DEEPEST_NESTING = 90

    private final Strand parent = Strand.current()
    private final Map<String, Closure> bodies
    private final boolean failFast
    private final Map results = [:]
    private final List<Throwable> failures = []

    Parallel(List given) {
        if (given.size() != 1 || !(given[0] instanceof Map)) {
            Run.refuse('parallel takes one map of names to closures')
        }
        bodies = new LinkedHashMap(given[0])
        failFast = bodies.get('failFast') instanceof Boolean && bodies.remove('failFast')
        bodies.each { name, body ->
            if (!(name instanceof String && body instanceof Closure) || name == 'failFast') {
                Run.refuse("parallel: '$name' must be a branch's name and closure, or failFast and a boolean")
            }
        }
    }

    Map run() {
        parent.throwIfCancelled()
        if (bodies.isEmpty()) {
            Run.current.log('No branches to run')
        }
        int nesting = parent.nesting + 1
        if (nesting > DEEPEST_NESTING) {
            Run.refuse("java.lang.StackOverflowError: Jenkins cannot save $nesting nested parallel steps")
        }
        Run.current.deepestParallel = Math.max(Run.current.deepestParallel, nesting)
        Run.current.flowNodes += 2 + 2 * bodies.size()
        bodies.each { name, body ->
            Strand branch = new Strand(parent.context, { runBranch(name, body) })
            branch.nesting = nesting
            parent.branches << branch
        }
        parent.branches*.launch()
        parent.await { parent.branches.isEmpty() }
        if (failures) {
            throw failFast ? failures.first() : failures.max { severity(it) }
        }
        results
    }

    void runBranch(String name, Closure body) {
        Throwable failure = null
        try {
            results[name] = body()
        } catch (Throwable thrown) {
            Run.current.log("Failed in branch $name")
            failures << (failure = thrown)
        }
        parent.branches.remove(Strand.current())
        if (parent.branches.isEmpty()) {
            parent.wake()
        } else if (failure && failFast && failures.size() == 1) {
            parent.cancel(new FlowInterruptedException(reason: "Failed in branch $name"))
        }
    }

    static int severity(Throwable failure) {
        failure instanceof FlowInterruptedException ? 0 : failure instanceof AbortException ? 1 : 2
    }
}
