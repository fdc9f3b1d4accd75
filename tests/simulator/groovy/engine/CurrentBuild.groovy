package simulator

import groovy.json.JsonOutput

/** The `currentBuild` of a Jenkinsfile. */
class CurrentBuild {
    String getResult() { Run.current.result }

    String getCurrentResult() { Run.current.result ?: 'SUCCESS' }

    String getDescription() { Run.current.description }

    String getDisplayName() { Run.current.displayName }

    int getNumber() { Run.current.request.number }

    String getAbsoluteUrl() { Run.current.request.variables.BUILD_URL }

    PreviousBuild getPreviousBuild() {
        Map variables = Run.current.request.previous_variables
        variables == null ? null : new PreviousBuild(buildVariables: variables)
    }

    void setDescription(String text) { Run.current.description = text }

    void setDisplayName(String text) { Run.current.displayName = text }

    /** A result can only get worse. */
    void setResult(String result) {
        if (!(result in Run.RESULTS)) {
            Run.refuse("'$result' is not a build result")
        }
        Run.current.markBuild(result)
    }

    List getBuildCauses(String className = null) {
        List causes = Run.current.request.causes.findAll { className in [null, it._class] }
        new JsonList(causes.collect { new JsonMap(it) })
    }
}

/** The job's build before this one. Its variables are those that its script assigned to `env`. */
class PreviousBuild {
    Map buildVariables
}

/** Plain data that Jenkins holds as JSON objects, which print as JSON. */
trait Json {
    String toJson() { JsonOutput.toJson(this) }
}

class JsonList extends ArrayList implements Json {
    JsonList(List items) { super(items) }
}

class JsonMap extends LinkedHashMap implements Json {
    JsonMap(Map entries) { super(entries) }
}
