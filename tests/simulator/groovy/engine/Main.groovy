package simulator

import groovy.json.JsonOutput
import groovy.json.JsonSlurper
import org.codehaus.groovy.control.CompilationFailedException
import org.jenkinsci.plugins.workflow.steps.FlowInterruptedException

/** `build FOLDER` or `evaluate FOLDER`: reads request.json there and writes report.json. */
class Main {
    static void main(String[] arguments) {
        File folder = new File(arguments[1])
        Map request = new JsonSlurper().parseText(new File(folder, 'request.json').getText('UTF-8'))
        try {
            arguments[0] == 'build' ? build(folder, request) : evaluate(folder, request.sources)
        } catch (Throwable bug) {
            bug.printStackTrace()
            Processes.killAll()
            Runtime.runtime.halt(1)
        }
    }

    private static void build(File folder, Map request) {
        Run run = Run.current = new Run(folder, request)
        request.causes.each { run.log(it.shortDescription) }
        Script script = ScriptLoader.load(new File(folder, 'Jenkinsfile').getText('UTF-8'))
        Strand main = new Strand(new Context(), {
            try {
                script.run()
            } catch (Throwable failure) {
                run.logFailure(failure)
                run.markBuild(Run.resultOf(failure))
            }
            run.finish()
        })
        main.launch()
        Thread.startDaemon { obey(main) }
        Scheduler.runForEver(request.seed)
    }

    /** The end of the input means that the test has gone or given up, so nothing may be left running. */
    private static void obey(Strand main) {
        System.in.eachLine('UTF-8') { String command ->
            Scheduler.post {
                if (command == 'abort') {
                    Run.current.log('Aborted by user')
                    main.cancel(new FlowInterruptedException(reason: 'The build was aborted'))
                } else if (command.startsWith('reconnect ')) {
                    Run.current.farm.reconnect(command - 'reconnect ')
                } else {
                    Run.current.farm.disconnect(command - 'disconnect ')
                }
            }
        }
        Processes.killAll()
        Runtime.runtime.halt(1)
    }

    private static void evaluate(File folder, List<String> sources) {
        GroovyShell shell = new GroovyShell()
        Map report
        try {
            report = [values: sources.collect { shell.evaluate(it) }]
        } catch (CompilationFailedException failure) {
            report = [refusal: failure.message]
        }
        new File(folder, 'report.json').setText(JsonOutput.toJson(report), 'UTF-8')
    }
}
