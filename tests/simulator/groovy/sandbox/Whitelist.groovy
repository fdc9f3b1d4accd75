package simulator

import groovy.json.JsonOutput
import org.jenkinsci.plugins.pipeline.modeldefinition.Utils

/** The methods, properties and operators that a Jenkinsfile may use, by the type of the receiver. */
class Whitelist {
    // `name{}` takes a closure. Other methods must not get one: `sort { }` and its like misbehave under CPS.
    private static final Map<Class, List<String>> METHODS = words(
        (Collection): 'add addAll contains size isEmpty each{} eachWithIndex{} collect{} collectEntries{} find{} ' +
            'findAll{} any{} every{} groupBy{} join unique flatten first last take drop reverse sort',
        (String[]): 'size each{} collect{} join',
        (Map): 'get put putAll remove containsKey getOrDefault keySet values size each{} collect{} findAll{} subMap',
        (String): 'trim split tokenize replace replaceAll contains startsWith endsWith substring take toLowerCase ' +
            'toUpperCase toInteger toBoolean readLines matches stripIndent',
        (Closure): 'call',
        (Throwable): 'getMessage',
        (CurrentBuild): 'getBuildCauses',
        (Object): 'toString')
    private static final Map<Class, List<String>> STATIC_METHODS = words(
        (System): 'currentTimeMillis', (Math): 'min max floorDiv', (JsonOutput): 'toJson',
        (Utils): 'markStageSkippedForConditional')
    private static final Map<Class, List<String>> READABLE = words(
        (CurrentBuild): 'result currentResult description displayName number absoluteUrl previousBuild',
        (PreviousBuild): 'buildVariables',
        (Scm): 'userRemoteConfigs branches extensions gitTool',
        (UserRemoteConfig): 'url',
        (TestSummary): 'totalCount failCount skipCount passCount',
        (Throwable): 'message')
    private static final Map<Class, List<String>> WRITABLE = words((CurrentBuild): 'result description displayName')
    private static final Map<Class, List<String>> OPERATORS = words(
        (Number): '+ - * / %', (String): '+', (List): '+ - <<', (Map): '+')
    private static final List<String> STORING = ['add', 'put', 'getOrDefault', 'call']

    static boolean hasMethodNamed(String name) {
        [METHODS, STATIC_METHODS].any { table -> table.values().any { name in it || name + '{}' in it } }
    }

    static boolean allowsMethod(Object receiver, String name, List arguments) {
        if (receiver instanceof Class) {
            boolean mapOnly = name != 'toJson' || arguments.size() == 1 && arguments[0] instanceof Map
            return mapOnly && name in STATIC_METHODS[receiver]
        }
        if (name == 'sort' && arguments) {
            return false
        }
        boolean block = arguments && arguments.last() instanceof Closure && !(name in STORING)
        lists(METHODS, receiver, block ? name + '{}' : name)
    }

    static boolean allowsReading(Object receiver, String name) {
        receiver instanceof Map || receiver instanceof Environment || lists(READABLE, receiver, name)
    }

    static boolean allowsWriting(Object receiver, String name) {
        receiver instanceof Map || receiver instanceof Environment || lists(WRITABLE, receiver, name)
    }

    static boolean allowsOperator(Object left, String operator, Object right) {
        operator == 'in' ? right instanceof List : lists(OPERATORS, left, operator)
    }

    @groovy.transform.CompileStatic
    private static boolean lists(Map<Class, List<String>> table, Object receiver, String name) {
        for (Map.Entry<Class, List<String>> row : table.entrySet()) {
            if (row.key.isInstance(receiver) && row.value.contains(name)) {
                return true
            }
        }
        false
    }

    private static Map words(Map table) {
        table.collectEntries { type, names -> [type, names.tokenize()] }
    }
}
