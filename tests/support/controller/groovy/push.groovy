// Queues a build as a push does, which no REST API can, and prints the path of its item in the queue.
// Argument: the `job`'s full name.
import groovy.json.JsonOutput
import hudson.model.CauseAction
import hudson.triggers.SCMTrigger
import jenkins.model.Jenkins

def job = Jenkins.get().getItemByFullName(arguments.job)
def cause = new CauseAction(new SCMTrigger.SCMTriggerCause(''))
def item = Jenkins.get().queue.schedule2(job, 0, cause).item
print JsonOutput.toJson(ticket: item.url)
