// Keeps a scenario's `node` blocks on its own agents, whatever their label, and other builds off those agents.
// Labels alone cannot: a retry asks for `!"sick"`, which even an exclusive node of somebody else matches.
// Arguments: `folder`, and `agents` in the scenario's order. Without agents, the rule is only removed.
import hudson.model.Node
import hudson.model.Queue
import hudson.model.queue.CauseOfBlockage
import hudson.model.queue.QueueTaskDispatcher
import jenkins.model.Jenkins

class ScenarioDispatcher extends QueueTaskDispatcher {
    // An executor stays busy for a moment after its `node` block has ended.
    static final long PATIENCE_MILLIS = 1500

    String folder
    List<String> agents

    @Override
    CauseOfBlockage canTake(Node node, Queue.BuildableItem item) {
        if (item.task instanceof Queue.FlyweightTask) {
            return null
        }
        boolean isScenarioItem = item.task.ownerTask.url.contains("job/$folder/")
        if (isScenarioItem != agents.contains(node.nodeName)) {
            return new Blocked(reason: "$node.nodeName is kept for other builds")
        }
        if (isScenarioItem && hasEarlierAgent(node, item)) {
            return new Blocked(reason: "$node.nodeName is not the first choice")
        }
        return null
    }

    // Jenkins chooses among free agents by a hash. The scenarios count on the simulator's choice: the first in the list.
    boolean hasEarlierAgent(Node node, Queue.BuildableItem item) {
        boolean isPatient = System.currentTimeMillis() - item.buildableStartMilliseconds < PATIENCE_MILLIS
        return agents.takeWhile { it != node.nodeName }.any { name ->
            Node earlier = Jenkins.get().getNode(name)
            def computer = earlier?.toComputer()
            boolean matches = computer?.online && (item.assignedLabel == null || item.assignedLabel.contains(earlier))
            return matches && (isPatient || computer.countIdle() > 0)
        }
    }
}

class Blocked extends CauseOfBlockage {
    String reason

    @Override
    String getShortDescription() {
        return reason
    }
}

def dispatchers = QueueTaskDispatcher.all()
// Each run of this script has classes of its own, so an earlier rule is found by name.
dispatchers.findAll { it.class.name == ScenarioDispatcher.name }.each { dispatchers.remove(it) }
if (arguments.agents) {
    dispatchers.add(new ScenarioDispatcher(folder: arguments.folder, agents: arguments.agents))
}
println('{}')
