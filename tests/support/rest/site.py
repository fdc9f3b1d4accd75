"""A folder of a test's own: on the fake, or on the Jenkins in CI_LIB_TEST_JENKINS."""

import base64
import os
import uuid
from contextlib import contextmanager, suppress

from ci_lib.jenkins.client import scans
from ci_lib.jenkins.client.connection import Connection, NotFound
from ci_lib.jenkins.client.job_config import EMPTY_FOLDER, JobConfigClient
from ci_lib.jenkins.client.jobs import look_up
from ci_lib.jenkins.client.links import job_path
from tests.support.project import wait_until
from tests.support.rest.installation import Credential
from tests.support.rest.state import Run

# Read on import, since each test starts without these variables.
REAL = os.environ.get("CI_LIB_TEST_JENKINS") and {
    "JENKINS_URL": os.environ["CI_LIB_TEST_JENKINS"],
    "JENKINS_USER": os.environ.get("JENKINS_USER", ""),
    "JENKINS_TOKEN": os.environ.get("JENKINS_TOKEN", ""),
}
BINARY = bytes(range(256))

_JOB = f"""<flow-definition>
<properties><hudson.model.ParametersDefinitionProperty><parameterDefinitions>
  <hudson.model.StringParameterDefinition><name>WORD</name></hudson.model.StringParameterDefinition>
  <hudson.model.BooleanParameterDefinition><name>FAIL</name></hudson.model.BooleanParameterDefinition>
</parameterDefinitions></hudson.model.ParametersDefinitionProperty></properties>
<definition class="org.jenkinsci.plugins.workflow.cps.CpsFlowDefinition"><sandbox>true</sandbox><script>
node {{
    deleteDir()
    echo('word: ' + params.WORD)
    writeFile(file: 'logs/test.log', text: 'tested\\n')
    writeFile(file: 'packages/a b+1.deb', text: '{base64.b64encode(BINARY).decode()}', encoding: 'Base64')
    archiveArtifacts(artifacts: '**')
    if (params.FAIL) {{ error('asked to fail') }}
}}
</script></definition></flow-definition>"""
_TEXT_CREDENTIAL = """<org.jenkinsci.plugins.plaincredentials.impl.StringCredentialsImpl>
<id>{id}</id><secret>nothing</secret></org.jenkinsci.plugins.plaincredentials.impl.StringCredentialsImpl>"""


def _what_the_script_does(parameters):
    result = "FAILURE" if parameters.get("FAIL") == "true" else "SUCCESS"
    log = f"word: {parameters.get('WORD', '')}\nFinished: {result}\n"
    return Run(result, log, {"logs/test.log": b"tested\n", "packages/a b+1.deb": BINARY}, building=True)


class Site:
    def __init__(self, fake):
        self.folder = f"ci-lib-test-{uuid.uuid4().hex[:12]}"
        self.connection = Connection.configured()
        self.library = JobConfigClient(self.connection)
        self._fake = fake

    def scripted_job(self):
        """The path of a job that prints WORD, archives two files, and fails if FAIL is set."""
        self.library.create_job(self.folder, EMPTY_FOLDER)
        self.library.create_job(path := f"{self.folder}/scripted", _JOB)
        if not REAL:
            self._fake.job(path).script = _what_the_script_does
        return path

    def add_text_credential(self, id_):
        """Put it in the folder, which must exist."""
        if REAL:
            address = f"job/{self.folder}/credentials/store/folder/domain/_/createCredentials"
            self.connection.post(address, _TEXT_CREDENTIAL.format(id=id_).encode())
        else:
            self._fake.installation.credentials.append(Credential(id_, "Secret text", (self.folder,)))

    def scan(self, job):
        """Scan a multibranch job's repository to the end, and return the names of its jobs."""
        names = tuple(job.split("/"))
        self.connection.post(f"{job_path(names)}build?delay=0sec")
        wait_until(lambda: not any(scans.is_scanning(self.connection, names) for _ in range(3)))
        return sorted(child.name for child in look_up(self.connection, names).jobs)

    def wait_until_idle(self, job):
        """Wait until a job has a build, and none that is queued or running."""

        def is_idle():
            item = look_up(self.connection, tuple(job.split("/")))
            return item.lastBuild and not item.lastBuild.building and not item.inQueue

        wait_until(is_idle)


@contextmanager
def open_site(fake, monkeypatch):
    for name, value in (REAL or fake.variables).items():
        monkeypatch.setenv(name, value)
    site = Site(fake)
    try:
        yield site
    finally:
        with suppress(NotFound):
            site.connection.post(f"job/{site.folder}/doDelete")
