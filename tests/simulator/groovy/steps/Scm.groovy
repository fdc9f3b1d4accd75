package simulator

import hudson.AbortException

/** The `scm` of a Jenkinsfile, and the `checkout` step. */
class Scm {
    private static long lastMergeSecond

    final List<UserRemoteConfig> userRemoteConfigs = [new UserRemoteConfig(url: Run.current.request.scm.url)]
    // These two only stand for what the job holds. A checkout that is made without them is refused.
    final List<String> branches = ['BranchSpec']
    final List<String> extensions = ['BuildChooserSetting', 'SubmoduleOption']
    final String gitTool = null

    static Map checkout(Map step) {
        Run run = Run.current
        Map source = run.request.scm
        List<String> sparsePaths = step.scm instanceof Map ? sparsePathsOf(step.scm) : []
        if (Context.current().lease.agent.failingCheckouts-- > 0) {
            run.log("ERROR: Error fetching remote repo 'origin'")
            throw new AbortException('Maximum checkout retry attempts reached, aborting')
        }
        git('init', '--quiet')
        git('config', 'remote.origin.url', source.url)
        git('config', 'remote.origin.fetch', source.refspecs[0])
        // The pinned commits are named too, since their branches may have been rewritten by now.
        git('fetch', '--quiet', '--tags', '--force', '--', source.url, *source.refspecs, *source.pinned)
        narrow(sparsePaths)
        git('checkout', '--quiet', '--force', '--detach', source.revision)
        if (source.base) {
            merge(source.base)
        }
        if (Context.current().resolve('.gitmodules').exists()) {
            git('submodule', 'sync', '--quiet', '--recursive')
            git('submodule', 'update', '--quiet', '--init', '--recursive')
        }
        String commit = git('rev-parse', 'HEAD')
        run.log("Checking out Revision $commit ($source.branch)")
        run.commit = run.commit ?: commit
        [
            GIT_COMMIT: commit, GIT_BRANCH: source.branch, GIT_URL: source.url,
            GIT_PREVIOUS_SUCCESSFUL_COMMIT: source.previous_successful_commit,
        ].findAll { name, value -> value != null }
    }

    /** The only checkout of its own that a Jenkinsfile may describe is the job's, with sparse paths added. */
    private static List<String> sparsePathsOf(Map described) {
        Scm job = new Scm()
        Map sparse = described.extensions.last()
        Map expected = [
            $class: 'GitSCM', userRemoteConfigs: job.userRemoteConfigs, branches: job.branches, gitTool: job.gitTool,
            extensions: job.extensions + [[$class: 'SparseCheckoutPaths', sparseCheckoutPaths: sparse.sparseCheckoutPaths]],
        ]
        if (described != expected) {
            Run.refuse("checkout of $described is not simulated")
        }
        sparse.sparseCheckoutPaths.collect { it.path.replace('$$', '$') }
    }

    /** The plugin writes git's patterns itself. Without any, it undoes an earlier build's sparse checkout. */
    private static void narrow(List<String> paths) {
        File patterns = Context.current().resolve('.git/info/sparse-checkout')
        if (!paths && !patterns.exists()) {
            return
        }
        git('config', 'core.sparsecheckout', 'true')
        patterns.parentFile.mkdirs()
        patterns.setText((paths ?: ['/*']).join('\n') + '\n', 'UTF-8')
        if (Context.current().resolve('.git/index').exists()) {
            git('read-tree', '-mu', 'HEAD')
        }
        git('config', 'core.sparsecheckout', paths ? 'true' : 'false')
    }

    /** Two merges within one second would be the same commit, which hides what a slower farm shows. */
    private static void merge(String base) {
        lastMergeSecond = Math.max(lastMergeSecond + 1, System.currentTimeMillis().intdiv(1000) as long)
        git('merge', '--quiet', '--no-edit', base, GIT_COMMITTER_DATE: "$lastMergeSecond +0000".toString())
    }

    private static String git(Map extra = [:], String... arguments) {
        Map variables = Environment.effective() + Run.current.request.git_env + extra
        File control = Context.current().lease.temporaryFolder('git')
        try {
            File output = new File(control, 'output.txt')
            int status = Processes.run(['git', *arguments], variables, control, output)
            if (status != 0) {
                throw new AbortException("Command \"git ${arguments.join(' ')}\" returned status code $status")
            }
            return output.getText('UTF-8').trim()
        } finally {
            control.deleteDir()
        }
    }
}

@groovy.transform.EqualsAndHashCode
class UserRemoteConfig {
    String url
}
