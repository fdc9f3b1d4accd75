package simulator

import org.jenkinsci.plugins.workflow.support.steps.AgentOfflineException

/** Checks a step's arguments and context, and hands it to the method of its name. */
class Steps {
    private static final Map<String, Class> HOMES = [
        (FlowSteps): 'stage timeout retry catchError unstable error echo waitUntil sleep timestamps hideFromView',
        (AgentSteps): 'node sh withEnv withCredentials',
        (FileSteps): 'dir deleteDir readFile writeFile fileExists stash unstash archiveArtifacts unarchive',
        (JobSteps): 'properties build',
        (Scm): 'checkout',
        (TestSummary): 'junit',
    ].collectEntries { home, names -> names.tokenize().collectEntries { [it, home] } }
    private static final List<String> SYNCHRONOUS = ['echo', 'error', 'unstable', 'properties']

    static Object call(String name, List given) {
        Signature signature = Signatures.STEPS.get(name)
        if (signature == null) {
            return new Symbol(name: name, arguments: given)
        }
        if (name in Run.current.request.missing_steps) {
            throw new NoSuchMethodError("No such DSL method '$name' found among steps ${HOMES.keySet()}")
        }
        if (name == 'parallel') {
            return new Parallel(given).run()
        }
        Map arguments = signature.bind(given)
        // A block has a start and an end, and so has its body.
        Run.current.flowNodes += signature.takesBlock ? 4 : 1
        if (!(name in SYNCHRONOUS)) {
            // Other branches get a turn here on Jenkins too, which is where their races come from.
            Strand.current().giveWay()
        }
        Context.current().lease?.noteUse()
        if (signature.needsWorkspace) {
            requireWorkspace(name)
        }
        try {
            return HOMES.get(name)."$name"(arguments)
        } catch (MissingMethodException | MissingPropertyException mismatch) {
            Run.refuse(mismatch.message)
        }
    }

    static void requireWorkspace(String name) {
        Lease lease = Context.current().lease
        if (lease == null) {
            Run.refuse("$name must be inside node")
        }
        if (!lease.connected) {
            throw new AgentOfflineException("Unable to create live FilePath for $lease.agent.name")
        }
    }
}
