"""A project's generated Jenkinsfile, run by the simulator or by a real controller."""

import ci_lib
from ci_lib.jenkins.jenkinsfile.render import render
from ci_lib.results.tests import read_results, results_path
from tests.simulator import Agent, Jenkins
from tests.support.gpus import fake_tool, path_with, rocminfo_text

# The last of them follows an abort.
JENKINS_OWN_LINES = ("[Pipeline]", "Finished: ", "org.jenkinsci.plugins.workflow.actions.ErrorAction$ErrorId")


def publish(project, script_path="Jenkinsfile"):
    """Generate the Jenkinsfile from the ci.yaml beside it and commit it, as a release engineer does."""
    jenkinsfile = project.root / script_path
    # At the top, the project loads itself, since it may have overlays.
    is_at_top = jenkinsfile.parent == project.root
    pipeline = project.load() if is_at_top else ci_lib.load(jenkinsfile.with_name("ci.yaml"))
    jenkinsfile.write_text(render(pipeline))
    return project.commit()


def make_job(project, agents=None, multibranch=True, back_end=Jenkins, script_path="Jenkinsfile", **options):
    """Publish the project, and return a job for it. `back_end` takes the arguments of the simulator's `Jenkins`."""
    publish(project, script_path)
    agents = agents or [Agent("one", executors=4)]
    jenkins = back_end(project.root.parent / "jenkins", agents, **options)
    return jenkins.job("project", repository=project.root, multibranch=multibranch, script_path=script_path)


def gpu_agent(tmp_path, name, said=None, status=0, **env):
    """A machine of its own with a fake rocminfo, healthy unless told what to say."""
    tools = fake_tool(tmp_path / name / "bin", "rocminfo", said or rocminfo_text("gfx90a"), status)
    # A real controller may have agents of its own with the label `gpu`.
    return Agent(name, ["card"], env={"PATH": path_with(tools), "CI_LIB_LOCK_DIR": tmp_path / name / "locks", **env})


def nodes_of(build, stage):
    return [node for name, node in build.nodes if name == stage]


def archived_log(build, stage):
    return (build.artifacts / "logs" / f"{stage}.log").read_text(errors="replace")


def archived_results(build, stage):
    """Return the status of each of the stage's tests."""
    return {result.id: str(result.status) for result in read_results(build.artifacts / results_path(stage))}


def summary_of(build):
    """Return the console's last block of lines that are not Jenkins' own."""
    summary = []
    for line in reversed(build.log.splitlines()):
        if not line.startswith(JENKINS_OWN_LINES):
            summary.insert(0, line)
        elif summary:
            break
    return summary
