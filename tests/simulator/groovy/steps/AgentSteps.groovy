package simulator

import hudson.AbortException
import java.nio.file.Files
import java.nio.file.attribute.PosixFilePermissions

/** Taking an agent, and running scripts on it with the variables that they need. */
class AgentSteps {
    private static final Map CREDENTIAL_KINDS = [
        string: 'text', file: 'file', usernamePassword: 'password', sshUserPrivateKey: 'ssh_key',
    ]

    static Object node(Map step) {
        Run run = Run.current
        run.farm.onAgent(step.label) { Lease lease ->
            run.log("Running on $lease.agent.name in $lease.workspace")
            lease.stage = Context.current().stage
            try {
                return Context.within(lease: lease, directory: lease.workspace, step.body)
            } finally {
                if (lease.ranShell && lease.connected) {
                    Processes.signal(lease.cookie, 'TERM')
                }
            }
        }
    }

    static Object sh(Map step) {
        Lease lease = Context.current().lease
        lease.ranShell = true
        File control = lease.temporaryFolder('durable')
        try {
            File script = new File(control, 'script.sh')
            script.setText(step.script, 'UTF-8')
            script.setExecutable(true)
            File output = step.returnStdout && !step.returnStatus ? new File(control, 'output.txt') : null
            // Through a shell, so that a missing interpreter is an exit status and not an exception.
            String start = step.script.startsWith('#!') ? 'exec "$0"' : 'exec /bin/sh -xe "$0"'
            int status = Processes.run(['/bin/sh', '-c', start, script.path], Environment.effective(), control, output)
            if (step.returnStatus) {
                return status
            }
            if (status != 0) {
                throw new AbortException("script returned exit code $status")
            }
            return output?.getText(step.encoding ?: 'UTF-8')
        } finally {
            if (lease.connected) {
                control.deleteDir()
            }
        }
    }

    static Object withEnv(Map step) {
        List pairs = step.overrides.collect { pair ->
            if (!(pair instanceof String) || pair.indexOf('=') < 1) {
                Run.refuse("withEnv: '$pair' is not of the form NAME=value")
            }
            pair.split('=', 2) as List
        }
        Context.withVariables(pairs, step.body)
    }

    static Object withCredentials(Map step) {
        List<Map> bindings = step.bindings.collect { Signatures.resolve(it, 'binding') }
        List<File> folders = []
        try {
            return Context.withVariables(bindings.collectMany { variablesOf(it, folders) }, step.body)
        } finally {
            folders*.deleteDir()
        }
    }

    private static List variablesOf(Map binding, List<File> folders) {
        String id = binding.credentialsId
        Map secret = Run.current.request.credentials.get(id)
        if (secret == null) {
            throw new AbortException("Could not find credentials entry with ID '$id'")
        }
        if (secret.kind != CREDENTIAL_KINDS[binding.symbol]) {
            throw new AbortException("Credentials '$id' are of the kind $secret.kind, not for $binding.symbol")
        }
        Run.current.credentials << [Context.current().stage, id]
        switch (secret.kind) {
            case 'text':
                return [[binding.variable, secret.text]]
            case 'file':
                return [[binding.variable, secretFile(binding, secret.content, folders)]]
            case 'password':
                return [[binding.usernameVariable, secret.user], [binding.passwordVariable, secret.password]]
            default:
                return [
                    [binding.keyFileVariable, secretFile(binding, secret.key, folders)],
                    [binding.usernameVariable, secret.user],
                    [binding.passphraseVariable, secret.passphrase ?: ''],
                ].findAll { it[0] }
        }
    }

    private static String secretFile(Map binding, String content, List<File> folders) {
        Steps.requireWorkspace("the binding $binding.symbol")
        folders << Context.current().lease.temporaryFolder('secretFiles')
        File file = new File(folders.last(), 'secret')
        file.setText(content, 'UTF-8')
        Files.setPosixFilePermissions(file.toPath(), PosixFilePermissions.fromString('r--------'))
        file.path
    }
}
