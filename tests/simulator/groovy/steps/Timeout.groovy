package simulator

import org.jenkinsci.plugins.workflow.steps.FlowInterruptedException

/** One call of `timeout`. With `activity`, its limit starts anew whenever a step in it prints something. */
class Timeout {
    private static final long GRACE_MILLISECONDS = 60000

    private final Strand strand = Strand.current()
    private final FlowInterruptedException expiry = new FlowInterruptedException(reason: 'Timeout has been exceeded')
    private final long limit
    private final boolean limitsSilence
    private long deadline
    private boolean running = true

    Timeout(long limit, boolean limitsSilence) {
        this.limit = limit
        this.limitsSilence = limitsSilence
    }

    Object around(Closure body) {
        postpone()
        Scheduler.after(limit) { check() }
        List<Closure> listeners = strand.context.outputListeners + (limitsSilence ? [{ postpone() }] : [])
        try {
            return Context.within(outputListeners: listeners, body)
        } finally {
            running = false
            expiry.actualInterruption = false
        }
    }

    void postpone() {
        deadline = System.currentTimeMillis() + limit
    }

    void check() {
        long left = deadline - System.currentTimeMillis()
        if (left > 0) {
            Scheduler.after(left) { check() }
            return
        }
        cancel('Cancelling nested steps due to timeout')
        Scheduler.after(GRACE_MILLISECONDS) {
            cancel('Body did not finish within grace period; terminating with extreme prejudice')
        }
    }

    void cancel(String message) {
        if (running) {
            Run.current.log(message)
            strand.cancel(expiry)
        }
    }
}
