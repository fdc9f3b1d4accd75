package simulator

/** What the enclosing blocks give to a step. */
class Context {
    String stage
    Lease lease
    File directory
    List<List<String>> overrides = []
    /** Each is called whenever a step prints something. */
    List<Closure> outputListeners = []

    static Context current() {
        Strand.current().context
    }

    static Object within(Map changes, Closure body) {
        Strand strand = Strand.current()
        Context outer = strand.context
        Map kept = [
            stage: outer.stage, lease: outer.lease, directory: outer.directory, overrides: outer.overrides,
            outputListeners: outer.outputListeners,
        ]
        strand.context = new Context(kept + changes)
        try {
            return body()
        } finally {
            strand.context = outer
        }
    }

    static Object withVariables(List<List<String>> pairs, Closure body) {
        within(overrides: current().overrides + pairs, body)
    }

    File resolve(String path) {
        directory.toPath().resolve(path).normalize().toFile()
    }
}
