package simulator

import hudson.AbortException
import java.util.concurrent.TimeUnit
import org.jenkinsci.plugins.workflow.steps.FlowInterruptedException
import org.jenkinsci.plugins.workflow.support.steps.AgentOfflineException

/** The steps that shape a build's flow and result, and need no agent. */
class FlowSteps {
    // A test should not sit through Jenkins' pauses of up to 15 seconds between polls.
    private static final int POLL_SPEEDUP = 10

    static Object stage(Map step) {
        Run run = Run.current
        if (step.name.isEmpty()) {
            Run.refuse('stage needs a name that is not empty')
        }
        run.log("[Pipeline] { ($step.name)")
        // A stage that holds others is only a heading in Jenkins' graph.
        run.stages.remove(Context.current().stage)
        run.stages[step.name] = 'SUCCESS'
        run.events << ['start', step.name]
        try {
            return Context.within(stage: step.name, step.body)
        } catch (Throwable failure) {
            run.stages.replace(step.name, Run.resultOf(failure))
            throw failure
        } finally {
            run.events << ['end', step.name]
        }
    }

    static Object timeout(Map step) {
        long limit = milliseconds(step, 'MINUTES')
        if (step.activity) {
            limit = limit.intdiv(Run.current.request.silence_speedup)
        }
        new Timeout(limit, step.activity == true).around(step.body)
    }

    static Object retry(Map step) {
        List conditions = step.conditions.collect { Signatures.resolve(it, 'condition').symbol }
        for (int attempt = 1; ; attempt++) {
            try {
                return step.body.call()
            } catch (Throwable failure) {
                // nonresumable() is about a restart of the controller, which never happens here.
                boolean matches = conditions ? 'agent' in conditions && isAgentLoss(failure) : !isAbort(failure)
                if (!matches || attempt >= step.count) {
                    throw failure
                }
                Run.current.logFailure(failure)
                Run.current.log('Retrying')
            }
        }
    }

    static void catchError(Map step) {
        List<String> results = [step.buildResult ?: 'FAILURE', step.stageResult ?: 'SUCCESS']
        if (!Run.RESULTS.containsAll(results)) {
            Run.refuse("catchError: buildResult and stageResult must be among $Run.RESULTS")
        }
        try {
            step.body.call()
        } catch (Throwable failure) {
            if (step.catchInterruptions == false && isAbort(failure)) {
                throw failure
            }
            if (step.message) {
                Run.current.log('ERROR: ' + step.message)
            }
            Run.current.logFailure(failure)
            boolean interrupted = failure instanceof FlowInterruptedException
            Run.current.markBuild(interrupted ? 'ABORTED' : results[0])
            Run.current.markStage(interrupted ? 'ABORTED' : results[1])
        }
    }

    static void waitUntil(Map step) {
        double period = step.initialRecurrencePeriod ?: 250
        while (true) {
            Object done = step.body.call()
            if (!(done instanceof Boolean)) {
                Run.refuse("the body of waitUntil must return a boolean, not ${Sandbox.typeOf(done)}")
            }
            if (done) {
                return
            }
            if (!step.quiet) {
                Run.current.log("Will try again after ${period as long} ms")
            }
            Run.current.flowNodes += 2
            Strand.current().pause(period / POLL_SPEEDUP as long)
            period = Math.min(period * 1.2d, 15000d)
        }
    }

    static void sleep(Map step) {
        long length = milliseconds(step, 'SECONDS')
        Run.current.log("Sleeping for $length ms")
        Strand.current().pause(length / Run.current.request.sleep_speedup as long)
    }

    static void unstable(Map step) {
        Run.current.log('WARNING: ' + step.message)
        Run.current.markBuild('UNSTABLE')
        Run.current.markStage('UNSTABLE')
    }

    static void error(Map step) {
        throw new AbortException(step.message)
    }

    static void echo(Map step) {
        Run.current.log(step.message)
    }

    static Object timestamps(Map step) {
        step.body.call()
    }

    static Object hideFromView(Map step) {
        step.body.call()
    }

    private static boolean isAbort(Throwable failure) {
        failure instanceof FlowInterruptedException && failure.actualInterruption
    }

    private static boolean isAgentLoss(Throwable failure) {
        failure instanceof AgentOfflineException || failure instanceof FlowInterruptedException && failure.agentLost
    }

    private static long milliseconds(Map step, String usualUnit) {
        String unit = step.unit ?: usualUnit
        if (!(unit in TimeUnit.values()*.name())) {
            Run.refuse("'$unit' is not a unit of time")
        }
        TimeUnit.valueOf(unit).toMillis(step.time)
    }
}
