package simulator

import hudson.AbortException

/** The `scm` of a Jenkinsfile, and the `checkout` step. */
class Scm {
    private static long lastMergeSecond

    static Map checkout(Map step) {
        Run run = Run.current
        Map source = run.request.scm
        if (Context.current().lease.agent.failingCheckouts-- > 0) {
            run.log("ERROR: Error fetching remote repo 'origin'")
            throw new AbortException('Maximum checkout retry attempts reached, aborting')
        }
        git('init', '--quiet')
        git('config', 'remote.origin.url', source.url)
        git('config', 'remote.origin.fetch', source.refspecs[0])
        // The pinned commits are named too, since their branches may have been rewritten by now.
        git('fetch', '--quiet', '--tags', '--force', 'origin', *source.refspecs, *source.pinned)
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
