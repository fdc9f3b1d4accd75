package simulator

import java.nio.channels.FileChannel
import org.jenkinsci.plugins.workflow.steps.FlowInterruptedException

/** The agents and the queue for their executors. */
class Farm {
    private static final long PATIENCE_WITH_LOST_AGENT = 5 * 60 * 1000

    private final List<Agent> agents
    private final List<Lease> queue = []

    Farm(List<Map> descriptions) {
        agents = descriptions.collect {
            new Agent(
                name: it.name, labels: it.labels + [it.name], executors: it.executors, env: it.env,
                workspace: it.workspace, failingCheckouts: it.fail_checkouts)
        }
    }

    Object onAgent(String label, Closure body) {
        Closure matches = Label.parse(label)
        Lease lease = new Lease(strand: Strand.current(), candidates: agents.findAll { matches(it.labels) })
        try {
            if (!grant(lease)) {
                queue << lease
                Run.current.log('Still waiting to schedule task')
                Run.current.log(lease.candidates.any { !it.lost } ?
                    "Waiting for next available executor on ‘${label ?: ''}’" :
                    "There are no nodes with the label ‘${label}’")
            }
            lease.strand.await { lease.agent != null }
            return body(lease)
        } finally {
            release(lease)
        }
    }

    /** The agent's processes live on. Its stages go on too, if it is back within five minutes. */
    void disconnect(String name) {
        Agent agent = agents.find { it.name == name }
        agent.lost = true
        int outage = ++agent.outages
        Run.current.log("Cannot contact $name: java.nio.channels.ClosedChannelException")
        Scheduler.after(PATIENCE_WITH_LOST_AGENT.intdiv(Run.current.request.sleep_speedup)) {
            if (agent.lost && agent.outages == outage) {
                giveUp(agent)
            }
        }
    }

    void reconnect(String name) {
        Agent agent = agents.find { it.name == name }
        agent.lost = false
        Run.current.log("$name is back online")
        offerExecutors(agent)
    }

    private static void giveUp(Agent agent) {
        Run.current.log("$agent.name has been removed or offline for 5 min 0 sec; assuming it is not coming back")
        agent.leases.each { lease ->
            lease.givenUp = true
            lease.strand.cancel(new FlowInterruptedException(
                reason: 'Timeout waiting for agent to come back', actualInterruption: false, agentLost: true))
        }
    }

    private static boolean grant(Lease lease) {
        lease.candidates.find { it.free }?.admit(lease)
        lease.agent != null
    }

    private void release(Lease lease) {
        if (lease.agent == null) {
            queue.remove(lease)
            return
        }
        lease.agent.dismiss(lease)
        offerExecutors(lease.agent)
    }

    private void offerExecutors(Agent agent) {
        while (agent.free) {
            Lease next = queue.find { agent in it.candidates }
            if (next == null || !grant(next)) {
                return
            }
            queue.remove(next)
            next.strand.wake()
        }
    }
}

class Agent {
    String name
    List<String> labels
    int executors
    Map<String, String> env
    String workspace
    int failingCheckouts
    boolean lost
    int outages
    final List<Lease> leases = []

    boolean isFree() {
        !lost && leases.size() < executors
    }

    /** A file lock marks a workspace as taken, because a concurrent build is another JVM. */
    void admit(Lease lease) {
        for (int number = 1; lease.agent == null; number++) {
            File folder = new File(number == 1 ? workspace : "$workspace@$number")
            if (leases.any { it.workspace == folder }) {
                continue
            }
            folder.parentFile.mkdirs()
            FileChannel lock = new FileOutputStream(folder.path + '.lock').channel
            if (lock.tryLock() == null) {
                lock.close()
                continue
            }
            lease.agent = this
            lease.workspace = folder
            lease.lock = lock
        }
        leases << lease
    }

    void dismiss(Lease lease) {
        leases.remove(lease)
        lease.lock.close()
    }
}

/** One `node` block's claim on an executor and a workspace. */
class Lease {
    final String cookie = Processes.newCookie()
    Strand strand
    List<Agent> candidates
    Agent agent
    File workspace
    FileChannel lock
    String stage
    boolean used
    boolean ranShell
    boolean givenUp

    boolean isConnected() {
        !agent.lost && !givenUp
    }

    /** A `node` block without a step only waits for an agent, so the build's record leaves it out. */
    void noteUse() {
        if (!used) {
            used = true
            Run.current.nodes << [stage, agent.name]
        }
    }

    File temporaryFolder(String purpose) {
        File folder = new File(workspace.path + '@tmp', purpose + '-' + Processes.newCookie())
        folder.mkdirs()
        folder
    }
}
