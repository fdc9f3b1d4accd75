package simulator

import hudson.AbortException

/** What a rewritten Jenkinsfile calls in place of each of its own operations. */
class Sandbox {
    static final List<String> GLOBALS = ['env', 'params', 'currentBuild', 'scm']
    static Script script

    static Object step(String name, List arguments) {
        Steps.call(name, arguments)
    }

    /** Jenkins lets other branches run at the start of every method, closure and turn of a loop. */
    static void safepoint() {
        Thread thread = Thread.currentThread()
        if (thread instanceof Strand && thread.nesting > 0) {
            thread.giveWay()
        }
    }

    static Object ownMethod(String name, List arguments) {
        invoke(script, name, arguments)
    }

    static Object method(Object receiver, String name, List arguments) {
        if (name == 'toString' && !arguments && (receiver == null || receiver instanceof Json)) {
            return receiver == null ? 'null' : receiver.toJson()
        }
        requireObject(receiver, "invoke method $name()")
        if (!Whitelist.allowsMethod(receiver, name, arguments)) {
            forbid("method ${typeOf(receiver)}.$name(${arguments.collect { typeOf(it) }.join(', ')})")
        }
        invoke(receiver, name, arguments)
    }

    static Exception newException(List arguments) {
        if (arguments.size() != 1 || !(arguments[0] instanceof String)) {
            forbid("new Exception(${arguments.collect { typeOf(it) }.join(', ')})")
        }
        new Exception(arguments[0])
    }

    static Object operator(Object left, String operator, Object right) {
        if (!Whitelist.allowsOperator(left, operator, right)) {
            forbid("operator ${typeOf(left)} $operator ${typeOf(right)}")
        }
        if (operator == 'in') {
            return left in right
        }
        Map names = ['+': 'plus', '-': 'minus', '*': 'multiply', '/': 'div', '%': 'mod', '<<': 'leftShift']
        invoke(left, names[operator], [right])
    }

    static Object index(Object receiver, Object key) {
        requireObject(receiver, 'invoke method getAt()')
        if (receiver instanceof Map) {
            return receiver.get(key)
        }
        if (!(key instanceof Integer && (receiver instanceof List || receiver instanceof String[]))) {
            forbid("indexing ${typeOf(receiver)}[${typeOf(key)}]")
        }
        receiver[key]
    }

    static Object indexWritable(Object receiver) {
        requireObject(receiver, 'invoke method putAt()')
        if (!(receiver instanceof Map || receiver instanceof List)) {
            forbid("indexing ${typeOf(receiver)}")
        }
        receiver
    }

    static Object readable(Object receiver, String name) {
        requireObject(receiver, "get property '$name'")
        if (!Whitelist.allowsReading(receiver, name)) {
            forbid("property ${typeOf(receiver)}.$name")
        }
        receiver
    }

    static Object writable(Object receiver, String name) {
        requireObject(receiver, "set property '$name'")
        if (!Whitelist.allowsWriting(receiver, name)) {
            forbid("assignment to ${typeOf(receiver)}.$name")
        }
        receiver
    }

    static Object iterable(Object source) {
        if (!(source == null || source instanceof List || source instanceof String[])) {
            Run.refuse("a for loop over a ${typeOf(source)} is not serialisable")
        }
        source
    }

    static Object stored(Object value) {
        if ((value instanceof Collection || value instanceof Map.Entry) && !(value instanceof Serializable)) {
            Run.refuse("a variable that holds a ${typeOf(value)} is not serialisable")
        }
        value
    }

    static Object storedBoolean(Object value) {
        if (!(value instanceof Boolean)) {
            Run.refuse("a boolean variable is given a ${typeOf(value)}, which Jenkins may leave unconverted")
        }
        value
    }

    static Object global(String name) {
        switch (name) {
            case 'env':
                return new Environment()
            case 'currentBuild':
                return new CurrentBuild()
            case 'params':
                return JobSteps.parameterValues().asImmutable()
            default:
                if (!Run.current.request.scm) {
                    throw new AbortException('‘checkout scm’ is only available when using “Multibranch Pipeline” ' +
                        'or “Pipeline script from SCM”')
                }
                return new Scm()
        }
    }

    static String typeOf(Object value) {
        if (value == null || value instanceof Closure) {
            return value == null ? 'null' : 'Closure'
        }
        (value instanceof Class ? value : value.getClass()).simpleName
    }

    private static Object invoke(Object receiver, String name, List arguments) {
        try {
            return receiver."$name"(*arguments)
        } catch (MissingMethodException | MissingPropertyException mismatch) {
            Run.refuse(mismatch.message)
        }
    }

    private static void requireObject(Object receiver, String action) {
        if (receiver == null) {
            throw new NullPointerException("Cannot $action on null object")
        }
    }

    private static void forbid(String what) {
        Run.refuse('Scripts not permitted to use ' + what)
    }
}
