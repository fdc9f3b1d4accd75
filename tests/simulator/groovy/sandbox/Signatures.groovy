package simulator

/**
 * The arguments of steps, and of the symbols such as `string(...)` that steps take.
 * `name*` is required, `name:type` is not a string, `{}` is a block and `WS` needs a workspace.
 */
class Signatures {
    static final Map<String, Signature> STEPS = table(
        node: '{} label',
        stage: '{} name*',
        parallel: '',
        sh: 'WS script* returnStdout:boolean returnStatus:boolean encoding label',
        checkout: 'WS scm*:scm poll:boolean changelog:boolean',
        dir: 'WS {} path*',
        deleteDir: 'WS',
        stash: 'WS name* includes excludes useDefaultExcludes:boolean allowEmpty:boolean',
        unstash: 'WS name*',
        unarchive: 'WS mapping*:map',
        archiveArtifacts: 'WS artifacts* excludes allowEmptyArchive:boolean fingerprint:boolean ' +
            'onlyIfSuccessful:boolean defaultExcludes:boolean caseSensitive:boolean followSymlinks:boolean',
        junit: 'WS testResults* allowEmptyResults:boolean skipMarkingBuildUnstable:boolean ' +
            'skipPublishingChecks:boolean checksName keepLongStdio:boolean ' +
            'stdioRetention keepProperties:boolean keepTestNames:boolean healthScaleFactor:number',
        timeout: '{} time*:int unit activity:boolean',
        retry: '{} count*:int conditions:list',
        withEnv: '{} overrides*:list',
        withCredentials: '{} bindings*:list',
        writeFile: 'WS file* text* encoding',
        readFile: 'WS file* encoding',
        fileExists: 'WS file*',
        catchError: '{} message buildResult stageResult catchInterruptions:boolean',
        unstable: 'message*',
        error: 'message*',
        echo: 'message*',
        waitUntil: '{} initialRecurrencePeriod:int quiet:boolean',
        sleep: 'time*:int unit',
        build: 'job* parameters:list wait:boolean propagate:boolean waitForStart:boolean quietPeriod:int',
        properties: 'properties*:list',
        timestamps: '{}',
        hideFromView: '{}')

    /** A symbol's meaning depends on where it is used: `string` is a binding, a definition or a value. */
    private static final Map<String, Map<String, Signature>> SYMBOLS = [
        condition: table(agent: '', nonresumable: ''),
        binding: table(
            string: 'credentialsId* variable*',
            file: 'credentialsId* variable*',
            usernamePassword: 'credentialsId* usernameVariable* passwordVariable*',
            sshUserPrivateKey: 'credentialsId* keyFileVariable* usernameVariable passphraseVariable'),
        'parameter value': table(string: 'name* value*', text: 'name* value*', booleanParam: 'name* value*:boolean'),
        'parameter definition': table(
            string: 'name* defaultValue description trim:boolean',
            text: 'name* defaultValue description',
            booleanParam: 'name* defaultValue:boolean description',
            choice: 'name* choices*:list description',
            password: 'name* defaultValueAsSecret description'),
        'job property': table(
            parameters: 'parameterDefinitions*:list',
            buildDiscarder: 'strategy*:symbol',
            pipelineTriggers: 'triggers*:list',
            disableConcurrentBuilds: 'abortPrevious:boolean',
            disableResume: '',
            durabilityHint: 'hint*',
            copyArtifactPermission: 'projectNames*'),
        discarder: table(logRotator: 'daysToKeepStr numToKeepStr artifactDaysToKeepStr artifactNumToKeepStr'),
        trigger: table(
            cron: 'spec*', parameterizedCron: 'parameterizedSpecification*', issueCommentTrigger: 'commentPattern*'),
    ]

    private static final List<String> NOT_SIMULATED = ('warnError lock copyArtifacts readTrusted publishHTML ' +
        'publishChecks githubNotify gitStatusWrapper specific lastSuccessful pullRequestReview ' +
        'junit.skipOldReports junit.testDataPublishers').tokenize()

    static void checkNames(String name, List<String> arguments, int line) {
        String lacking = ([name] + arguments.collect { name + '.' + it }).find { it in NOT_SIMULATED }
        if (lacking) {
            Run.refuse("$lacking is not simulated", line)
        }
        List<Signature> meanings = ([STEPS] + SYMBOLS.values()).findResults { it.get(name) }
        if (!meanings) {
            Run.refuse("No such DSL method '$name'", line)
        }
        arguments.each { argument ->
            if (!meanings.any { it.types.containsKey(argument) }) {
                Run.refuse("$name has no argument '$argument'", line)
            }
        }
    }

    /** The symbol's arguments by name, and its own name as `symbol`. */
    static Map resolve(Object value, String role) {
        Signature signature = value instanceof Symbol ? SYMBOLS[role].get(value.name) : null
        if (signature == null) {
            Run.refuse("${value instanceof Symbol ? value.name : Sandbox.typeOf(value)} is not a $role")
        }
        [symbol: value.name] + signature.bind(value.arguments)
    }

    private static Map<String, Signature> table(Map<String, String> rows) {
        rows.collectEntries { name, words -> [name, new Signature(name, words.tokenize())] }
    }
}

class Symbol {
    String name
    List arguments
}

class Signature {
    private static final Map<String, List<Class>> CLASSES = [
        string: [String], boolean: [Boolean], int: [Integer, Long], number: [Number], list: [List],
        map: [Map], symbol: [Symbol], scm: [Scm, Map],
    ]

    final String name
    final boolean takesBlock
    final boolean needsWorkspace
    final Map<String, String> types = [:]
    final List<String> required = []

    Signature(String name, List<String> words) {
        this.name = name
        takesBlock = words.remove('{}')
        needsWorkspace = words.remove('WS')
        for (word in words) {
            List<String> parts = word.tokenize('*:')
            types[parts[0]] = parts[1] ?: 'string'
            if (word.contains('*')) {
                required << parts[0]
            }
        }
    }

    /** The arguments by name, and the block as `body`. */
    Map bind(List given) {
        boolean hasBlock = given && given.last() instanceof Closure
        if (hasBlock != takesBlock) {
            Run.refuse(takesBlock ? "$name needs a block" : "$name takes no block")
        }
        Map named = byName(hasBlock ? given.init() : given)
        named.each { key, value -> checkType(key, value) }
        required.each { key ->
            if (named.get(key) == null) {
                Run.refuse("$name needs the argument '$key'")
            }
        }
        hasBlock ? named + [body: given.last()] : named
    }

    private Map byName(List values) {
        if (values.isEmpty() || values.size() == 1 && values[0] instanceof Map) {
            return values[0] ?: [:]
        }
        List<String> positional = name == 'node' ? ['label'] : required
        if (values.size() > 1 || positional.size() != 1) {
            Run.refuse("$name: Expected named arguments but got ${values.collect { Sandbox.typeOf(it) }}")
        }
        [(positional[0]): values[0]]
    }

    private void checkType(Object key, Object value) {
        String type = types.get(key)
        if (type == null) {
            Run.refuse("$name has no argument '$key'")
        }
        if (!(value == null && type == 'string') && !CLASSES[type].any { it.isInstance(value) }) {
            Run.refuse("$name: '$key' must be of type $type, not ${Sandbox.typeOf(value)}")
        }
    }
}
