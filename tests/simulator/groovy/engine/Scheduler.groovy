package simulator

import groovy.transform.CompileStatic
import java.util.concurrent.BlockingQueue
import java.util.concurrent.LinkedBlockingQueue

/**
 * The build's one queue of work. A task is a strand's turn or an event from outside, and tasks run one at a
 * time, so nothing else needs a lock. They run in order of arrival, which is Jenkins' round robin among
 * branches, or with a seed in a random order.
 */
@CompileStatic
class Scheduler {
    private static final BlockingQueue<Runnable> TASKS = new LinkedBlockingQueue<Runnable>()
    private static final Timer CLOCK = new Timer(true)

    static void post(Runnable task) {
        TASKS.add(task)
    }

    static void after(long milliseconds, Runnable task) {
        CLOCK.schedule(new Alarm(task: task), Math.max(milliseconds, 0L))
    }

    static void runForEver(Integer seed) {
        Random dice = seed == null ? null : new Random(seed)
        List<Runnable> due = new ArrayList<Runnable>()
        while (true) {
            if (due.isEmpty()) {
                due.add(TASKS.take())
            }
            TASKS.drainTo(due)
            int chosen = dice == null ? 0 : dice.nextInt(due.size())
            due.remove(chosen).run()
        }
    }

    private static class Alarm extends TimerTask {
        Runnable task

        void run() {
            Scheduler.post(task)
        }
    }
}
