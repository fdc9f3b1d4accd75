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


def _real_login():
    """Return the variables that lead ci-lib to the real controller, or None if the tests have none."""
    url = os.environ.get("CI_LIB_TEST_JENKINS")
    if not url:
        return None
    return {
        "JENKINS_URL": url,
        "JENKINS_USER": os.environ.get("JENKINS_USER", ""),
        "JENKINS_TOKEN": os.environ.get("JENKINS_TOKEN", ""),
    }


# The variables are read on import, since each test starts without them.
REAL = _real_login()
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


def _imitate_script(parameters):
    """Return the build that the script in `_JOB` makes on a real controller."""
    result = "FAILURE" if parameters.get("FAIL") == "true" else "SUCCESS"
    log = f"word: {parameters.get('WORD', '')}\nFinished: {result}\n"
    return Run(result, log, {"logs/test.log": b"tested\n", "packages/a b+1.deb": BINARY}, building=True)


class Sandbox:
    """The name of a folder that no other test uses, and clients of the server on which it lies."""

    def __init__(self, fake):
        self.folder = f"ci-lib-test-{uuid.uuid4().hex[:12]}"
        self.connection = Connection.configured()
        self.library = JobConfigClient(self.connection)
        self._fake = fake

    def scripted_job(self):
        """Create a job that prints WORD, archives two files and fails if FAIL is set. Return its path."""
        path = f"{self.folder}/scripted"
        self.library.create_job(self.folder, EMPTY_FOLDER)
        self.library.create_job(path, _JOB)
        if not REAL:
            self._fake.job(path).script = _imitate_script
        return path

    def add_text_credential(self, id_):
        """Add a credential of secret text to the folder, which must exist."""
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
def open_sandbox(fake, monkeypatch):
    """Log this process in to the real controller, or else to the fake, and yield a Sandbox that is removed later."""
    for name, value in (REAL or fake.variables).items():
        monkeypatch.setenv(name, value)
    sandbox = Sandbox(fake)
    try:
        yield sandbox
    finally:
        with suppress(NotFound):
            sandbox.connection.post(f"job/{sandbox.folder}/doDelete")
