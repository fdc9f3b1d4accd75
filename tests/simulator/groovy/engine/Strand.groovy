package simulator

import groovy.transform.CompileStatic
import java.util.concurrent.Semaphore

/** The main script or one branch of a `parallel`: a thread that runs only when the scheduler says so. */
@CompileStatic
class Strand extends Thread {
    Context context
    /** The number of `parallel` steps around this strand. */
    int nesting
    final List<Strand> branches = new ArrayList<Strand>()

    private final Runnable work
    private final Semaphore turn = new Semaphore(0)
    private final Semaphore turnOver = new Semaphore(0)
    private boolean queued
    private boolean ended
    private Throwable interruption

    Strand(Context context, Runnable work) {
        this.context = context
        this.work = work
        setDaemon(true)
    }

    static Strand current() {
        (Strand) Thread.currentThread()
    }

    void launch() {
        start()
        wake()
    }

    void run() {
        turn.acquireUninterruptibly()
        try {
            work.run()
        } finally {
            ended = true
            turnOver.release()
        }
    }

    void wake() {
        if (!queued) {
            queued = true
            Scheduler.post { takeTurn() }
        }
    }

    void takeTurn() {
        queued = false
        if (!ended) {
            turn.release()
            turnOver.acquireUninterruptibly()
        }
    }

    /** Jenkins interrupts the innermost steps, so a `parallel` hands the interruption to its branches. */
    void cancel(Throwable cause) {
        if (branches.isEmpty()) {
            interruption = interruption ?: cause
            wake()
        }
        for (Strand branch : branches) {
            branch.cancel(cause)
        }
    }

    /** Lets other strands run until `done` holds. Whatever makes it hold must wake this strand. */
    void await(Closure<Boolean> done) {
        while (interruption == null && !done.call()) {
            park()
        }
        throwIfCancelled()
    }

    /** Like `await`, but an interruption is kept for the next step. */
    void awaitRegardless(Closure<Boolean> done) {
        while (!done.call()) {
            park()
        }
    }

    void pause(long milliseconds) {
        boolean over = false
        Scheduler.after(milliseconds) {
            over = true
            wake()
        }
        await { over }
    }

    void giveWay() {
        wake()
        park()
        throwIfCancelled()
    }

    void throwIfCancelled() {
        Throwable cause = interruption
        interruption = null
        if (cause != null) {
            throw cause
        }
    }

    private void park() {
        turnOver.release()
        turn.acquireUninterruptibly()
    }
}
