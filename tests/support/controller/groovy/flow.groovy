// Prints the steps of a build that no REST API shows, in the order in which they began.
// Arguments: the `job`'s full name, and the build's `number`.
import groovy.json.JsonOutput
import jenkins.model.Jenkins
import org.jenkinsci.plugins.workflow.actions.ArgumentsAction
import org.jenkinsci.plugins.workflow.actions.WorkspaceAction
import org.jenkinsci.plugins.workflow.cps.nodes.StepAtomNode
import org.jenkinsci.plugins.workflow.cps.nodes.StepStartNode
import org.jenkinsci.plugins.workflow.graphanalysis.DepthFirstScanner

def isCallOf(flowNode, String step) {
    boolean isCall = flowNode instanceof StepAtomNode || (flowNode instanceof StepStartNode && !flowNode.body)
    return isCall && flowNode.descriptor?.functionName == step
}

def stageOf(flowNode) {
    def stage = flowNode.enclosingBlocks.find { isCallOf(it, 'stage') }
    return stage == null ? null : ArgumentsAction.getArguments(stage).name
}

def execution = Jenkins.get().getItemByFullName(arguments.job).getBuildByNumber(arguments.number).execution
List flowNodes = execution == null ? [] : new DepthFirstScanner().allNodes(execution).sort { it.id as int }

// The driver also takes an agent just to see that one is free. Such a block holds no step, and is left out.
List usedNodeBlocks = flowNodes
    .findAll { it instanceof StepAtomNode }
    .findResults { step -> step.enclosingBlocks.find { isCallOf(it, 'node') } }
    .unique { it.id }

List nodes = usedNodeBlocks.collect { block ->
    def workspace = block.getAction(WorkspaceAction)
    return [stage: stageOf(block), agent: workspace.node, workspace: workspace.path]
}
List stashes = flowNodes.findAll { isCallOf(it, 'stash') }.collect { ArgumentsAction.getArguments(it).name }
List credentials = flowNodes.findAll { isCallOf(it, 'withCredentials') }.collectMany { block ->
    ArgumentsAction.getResolvedArguments(block).bindings.collect { [stageOf(block), it.arguments.credentialsId] }
}
List parallelDepths = flowNodes.findAll { isCallOf(it, 'parallel') }.collect { block ->
    1 + block.enclosingBlocks.count { isCallOf(it, 'parallel') }
}
println(JsonOutput.toJson([
    nodes: nodes,
    stashes: stashes,
    credentials: credentials,
    flow_nodes: flowNodes.size(),
    deepest_parallel: parallelDepths.max() ?: 0
]))
