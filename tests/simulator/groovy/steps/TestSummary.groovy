package simulator

import hudson.AbortException
import javax.xml.parsers.SAXParserFactory
import org.xml.sax.Attributes
import org.xml.sax.SAXException
import org.xml.sax.helpers.DefaultHandler

/** The `junit` step, and the counts that it returns. */
class TestSummary {
    int totalCount
    int failCount
    int skipCount

    int getPassCount() {
        totalCount - failCount - skipCount
    }

    static TestSummary junit(Map step) {
        Run run = Run.current
        run.log('Recording test results')
        List<String> paths = FileSteps.scan(step.testResults, null)
        List<String> outcomes = paths.collectMany { outcomesIn(Context.current().resolve(it)) }
        if (!outcomes && !step.allowEmptyResults) {
            throw new AbortException(paths ? 'None of the test reports contained any result' :
                'No test report files were found. Configuration error?')
        }
        def summary = new TestSummary(
            totalCount: outcomes.size(), failCount: outcomes.count('failed'), skipCount: outcomes.count('skipped'))
        run.tests.total += summary.totalCount
        run.tests.failed += summary.failCount
        run.tests.skipped += summary.skipCount
        if (summary.failCount) {
            run.markStage('UNSTABLE')
            if (!step.skipMarkingBuildUnstable) {
                run.markBuild('UNSTABLE')
            }
        }
        summary
    }

    private static List<String> outcomesIn(File report) {
        CaseReader reader = new CaseReader()
        def parsers = SAXParserFactory.newInstance()
        parsers.setFeature('http://apache.org/xml/features/disallow-doctype-decl', true)
        try {
            parsers.newSAXParser().parse(report, reader)
            return reader.outcomes
        } catch (SAXException ignored) {
            // Jenkins shows a report that it cannot read as one failed test.
            return ['failed']
        }
    }

    private static class CaseReader extends DefaultHandler {
        final List<String> outcomes = []

        void startElement(String uri, String localName, String name, Attributes attributes) {
            if (name == 'testcase') {
                outcomes << 'passed'
            } else if (outcomes && name in ['failure', 'error', 'skipped']) {
                outcomes[-1] = name == 'skipped' ? 'skipped' : 'failed'
            }
        }
    }
}
