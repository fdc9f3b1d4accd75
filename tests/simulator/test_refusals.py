import pytest

from tests.simulator import Refused, evaluate


def repeated(text, count, separator=", "):
    """Join `count` copies of the text, in each of which `#` becomes the copy's number."""
    return separator.join(text.replace("#", str(number)) for number in range(count))


REFUSALS = {
    "unknown step": ("if (false) { readJSON(file: 'a') }", "No such DSL method 'readJSON'"),
    "step that is not simulated": ("lock(resource: 'a') { }", "lock is not simulated"),
    "argument name": ("if (false) { sh(script: 'true', quiet: true) }", "sh has no argument 'quiet'"),
    "computed argument name": ("def a = [text: 'a']; echo(a)", "echo has no argument 'text'"),
    "argument type": ("timeout(time: '5') { }", "'time' must be of type int"),
    "missing argument": ("node { stash(includes: 'a') }", "stash needs the argument 'name'"),
    "positional arguments": ("node { writeFile('a', 'b') }", "Expected named arguments"),
    "missing block": ("stage('a')", "stage needs a block"),
    "step outside node": ("sh 'true'", "sh must be inside node"),
    "symbol out of place": ("withCredentials([cron('@daily')]) { }", "cron is not a binding"),
    "symbol argument": (
        "properties([buildDiscarder(logRotator(numToKeepStr: 5))])",
        "must be of type string",
    ),
    "stash name": ("node { stash(name: 'gfx90a:xnack+') }", "name of a stash"),
    "variable without a value": ("withEnv(['A']) { }", "NAME=value"),
    "waitUntil without a boolean": ("waitUntil { 'yes' }", "must return a boolean"),
    "branch that is no closure": ("parallel(a: 1)", "name and closure"),
    "method name": ("if (false) { [1].sum() }", "not permitted to use method sum"),
    "method on another type": ("[a: 1].any { true }", "LinkedHashMap.any"),
    "method signature": ("' a'.trim(1)", "No signature of method"),
    "static method": ("System.getenv()", "method getenv"),
    "list as JSON": ("groovy.json.JsonOutput.toJson([1])", r"toJson\(ArrayList\)"),
    "sort with a closure": ("[2, 1].sort { it }", r"sort\(Closure\)"),
    "constructor": ("throw new RuntimeException('a')", "new RuntimeException"),
    "constructor signature": ("throw new Exception()", r"new Exception\(\)"),
    "property": ("currentBuild.rawBuild", "CurrentBuild.rawBuild"),
    "assignment to a property": ("currentBuild.number = 2", "assignment to CurrentBuild.number"),
    "cause of an interruption": (
        "try { timeout(time: 1, unit: 'SECONDS') { sleep 9999 } } catch (Exception e) { e.reason }",
        "FlowInterruptedException.reason",
    ),
    "operator": ("'a' * 2", r"operator String \* Integer"),
    "import": ("import groovy.json.JsonSlurper\necho 'a'", "import of groovy.json.JsonSlurper"),
    "annotation": ("@NonCPS def f() { }", "annotation @NonCPS"),
    "class": ("class A { }\necho 'a'", "a class"),
    "type": ("Set names = []", "the type Set"),
    "switch": ("switch (1) { default: break }", "switch"),
    "interpolation": ('echo "${env.A}"', "string interpolation"),
    "cast": ("def a = '1' as int", "a cast"),
    "matcher": ("def a = 'a' =~ 'a'", "the operator =~"),
    "loop over a map": ("for (e in [a: 1]) { }", "not serialisable"),
    "view of a map": ("def names = [a: 1].keySet()", "not serialisable"),
    "null boolean": ("boolean a = null", "boolean variable"),
    "top-level variable in a method": ("def a = 1\ndef f() { a }", "No such property: a"),
    "undeclared variable": ("a = 1", "undeclared variable a"),
    "syntax": ("// C:\\users\necho 'a'", "four digit hex"),
    "long list": (f"def a = [{repeated('#', 251)}]", "251 items"),
    "long map": (f"def a = [{repeated('k#: 1', 126)}]", "126 entries"),
    "long block": (repeated("echo 'a'", 251, ";"), "251 statements"),
    "long string": (f"echo '{'é' * 32768}'", "65536 bytes"),
    "many inline stages": (repeated("stage('s#') { }", 76, ";"), "Method too large"),
    "large method": (f"def a = [{repeated('[' + repeated('1', 30) + ']', 100)}]", "Method too large"),
}


@pytest.mark.parametrize(("script", "reason"), REFUSALS.values(), ids=REFUSALS)
def test_refuses(run, script, reason):
    with pytest.raises(Refused, match=reason):
        run(script)


def test_a_script_cannot_swallow_a_refusal(run):
    with pytest.raises(Refused, match=r"inside node \(Jenkinsfile:3\)") as refusal:
        run("""catchError(buildResult: 'SUCCESS') {
            try {
                parallel(a: { deleteDir() })
            } catch (Exception e) { echo 'carried on' } finally { echo 'carried on' }
        }""")
    assert refusal.value.build.result == "FAILURE"
    assert "carried on" not in refusal.value.build.log


def test_allows_the_listed_constructs(run):
    build = run(r"""
        import groovy.json.JsonOutput
        @groovy.transform.Field Map seen = [sum: 0]
        @groovy.transform.Field String TEXT = '''a
b'''
        def total(List numbers, Closure weigh) {
            for (int i = 0; i < numbers.size(); i++) {
                if (i == 0) { continue }
                if (i > 2) { break }
                seen.sum += weigh(numbers[i])
            }
            return seen['sum']
        }
        long big = 2 * 60000L - 1
        boolean found = !('c' in TEXT.readLines())
        def names = []
        for (name in 'b,a'.split(',')) { names << name }
        names[0] = names[0] + (null ?: 'x')
        try {
            throw new Exception('thrown')
        } catch (InterruptedException e) {
            throw e
        } catch (Exception e) {
            seen['message'] = e.getMessage()
        } finally {
            seen.keys = seen.keySet().sort()
        }
        total([1, 2, 3, 4]) { n -> return n % 2 == 0 ? -n : n * 10 }
        [k: 'v'].each { key, value -> seen[key] = value ==~ 'v+' }
        currentBuild.description = JsonOutput.toJson(seen + [big: big, found: found, names: names.sort()])
    """)
    assert build.description == (
        '{"sum":28,"message":"thrown","keys":["message","sum"],"k":true,"big":119999,"found":true,"names":["a","bx"]}'
    )


def test_allows_literals_at_their_limits(run):
    build = run(
        f"def a = [{repeated('#', 250)}]; def b = [{repeated('k#: 1', 125)}]; def c = '{'x' * 65535}'\n"
        "currentBuild.description = '' + (a.size() + b.size())"
    )
    assert build.description == "375"


def test_evaluate_reads_values_back_through_groovy():
    assert evaluate([r"'a\\'", "'\"é😀\\n\\u0000'", "[1, null]"]) == ["a\\", '"é😀\n\0', [1, None]]


def test_evaluate_refuses_what_does_not_compile():
    with pytest.raises(Refused, match="unexpected char"):
        evaluate([r"'\.'"])
