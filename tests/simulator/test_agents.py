from dataclasses import replace

from tests.simulator.builds import Counts

LABELS = {
    "": "cpu",
    " gpu ": "gpu-1",
    "gpu&&!gfx90a": "gpu-2",
    '(gpu) && !"gpu-1"': "gpu-2",
    'gpu && "a b"': "gpu-2",
    "cpu || gpu && absent": "cpu",
    "cpu->gpu": "gpu-1",
    "cpu <-> gfx90a": "gpu-2",
    "a b": "gpu-2",
    "!!gpu": None,
    "cpu -> cpu -> cpu": None,
    "gpu & gfx90a": None,
    "(gpu": None,
    '"gpu" && "gfx90a"': None,
}


def test_labels_choose_the_first_match_and_a_malformed_one_queues(run):
    build = run(f"""for (label in {list(LABELS)}) {{
        catchError {{
            parallel(work: {{ stage('on ' + label) {{ node(label) {{ echo 'here' }} }} }},
                     limit: {{ for (int i = 0; i < 9; i++) {{ sleep 0 }}; error 'enough' }}, failFast: true)
        }}
    }}""")
    assert dict(build.nodes) == {f"on {label}": agent for label, agent in LABELS.items() if agent}


def test_executors_bound_the_work_and_each_has_a_workspace(jenkins, run):
    build = run("""
        def used = []
        def work = { node('gpu-2') { used.add(env.WORKSPACE); waitUntil { used.size() > 1 } } }
        parallel(a: work, b: work, c: work)
        currentBuild.description = used.unique().join(' ')
    """)
    workspace = jenkins.workspace("gpu-2", "job")
    assert build.description == f"{workspace} {workspace}@2"


def test_concurrent_builds_do_not_share_a_workspace(jenkins):
    script = "node { currentBuild.description = env.WORKSPACE; sleep(currentBuild.number == 1 ? 99999 : 0) }"
    job = jenkins.job("job", script=script)
    first = job.start()
    first.wait_for("Sleeping")
    second = job.build()
    first.abort()
    assert second.description == first.wait().description + "@2"


def test_workspaces_stay_dirty(jenkins):
    job = jenkins.job("job", script="node { sh 'echo $BUILD_NUMBER >> builds' }")
    assert [job.build().number, job.build().number] == [1, 2]
    assert (jenkins.workspace("cpu", job) / "builds").read_text() == "1\n2\n"


def test_a_shebang_turns_off_tracing_and_stopping(run):
    build = run(r"""node {
        def plain = sh(script: 'false; true', returnStatus: true)
        def own = sh(script: '#!/bin/sh\nfalse; echo quiet', returnStdout: true)
        currentBuild.description = plain + own
        sh 'exit 7'
    }""")
    assert (build.result, build.description) == ("FAILURE", "1quiet\n")
    assert "+ false" in build.log
    assert "quiet" not in build.log
    assert "script returned exit code 7" in build.log


def test_variables_follow_jenkins_rules(jenkins, run):
    jenkins.env = {"PATH": "/usr/bin:/bin", "GONE": "base", "OWN": "base", "PROXY": "base"}
    jenkins.agents[0] = replace(jenkins.agents[0], env={"OWN": "agent"})
    build = run("""
        env.GLOBAL = null
        withEnv(['GONE=', 'PATH+X=/x', 'proxy=lower', 'RAW=$OWN é']) {
            node {
                currentBuild.description = sh(returnStdout: true,
                    script: 'echo ${GONE-unset} $PATH $PROXY ${proxy-unset} $RAW $OWN $GLOBAL $NODE_NAME')
            }
        }
    """)
    assert build.description == "unset /x:/usr/bin:/bin lower unset $OWN é agent null cpu\n"


def test_credentials_are_bound_only_inside_their_block(jenkins, run):
    jenkins.credentials = {
        "t": "token",
        "f": {"kind": "file", "content": "content"},
        "p": {"kind": "password", "user": "login", "password": "word"},
        "k": {"kind": "ssh_key", "user": "keyuser", "key": "key"},
    }
    build = run("""stage('s') { node {
        withCredentials([
            string(credentialsId: 't', variable: 'T'),
            file(credentialsId: 'f', variable: 'F'),
            usernamePassword(credentialsId: 'p', usernameVariable: 'U', passwordVariable: 'P'),
            sshUserPrivateKey(credentialsId: 'k', keyFileVariable: 'K', usernameVariable: 'KU'),
        ]) { sh 'echo $T $(cat $F) $U $P $(cat $K) $KU; ln -s $F link' }
        sh 'test -z "$T" && test ! -e link'
        withCredentials([string(credentialsId: 'absent', variable: 'T')]) { }
    } }""")
    assert "token content login word key keyuser" in build.log
    assert "Could not find credentials entry with ID 'absent'" in build.log
    assert build.credentials == [("s", name) for name in "tfpk"]


def test_a_stash_carries_matching_files_with_modes_and_links(jenkins, run):
    build = run("""
        node('cpu') {
            sh '''mkdir -p out/deep/.git out/empty; cd out
                touch tool a.tmp .gitignore old~ deep/.git/HEAD deep/é ../top.txt deep/no.log
                chmod 750 tool; ln -s tool link'''
            stash(name: 'files', includes: 'out/**, *.txt', excludes: '**/*.log,out/?.tmp')
            catchError { stash(name: 'none', includes: '*.deb') }
        }
        node('gpu') { dir('in') { unstash 'files' }; unstash 'none' }
    """)
    assert build.stashes == {"files": ["out/deep/é", "out/link", "out/tool", "top.txt"]}
    out = jenkins.workspace("gpu-1", "job") / "in/out"
    assert (out / "tool").stat().st_mode & 0o777 == 0o750
    assert (out / "link").is_symlink()
    assert "No files included in stash" in build.log
    assert "No such saved stash" in build.log


def test_delete_dir_does_not_follow_links(run):
    build = run("""node {
        writeFile(file: 'kept/file', text: 'é', encoding: 'UTF-8')
        dir('gone') { sh 'ln -s ../kept link'; deleteDir() }
        currentBuild.description = readFile('kept/file') + fileExists('gone')
    }""")
    assert build.description == "éfalse"


def test_archiving_nothing_fails_only_a_healthy_build(run):
    build = run("""node {
        dir('out') { writeFile(file: 'logs/a.log', text: 'kept'); archiveArtifacts 'logs/' }
        stage('healthy') { catchError(stageResult: 'FAILURE') { archiveArtifacts 'absent' } }
        stage('failed already') { archiveArtifacts 'absent' }
    }""")
    assert (build.artifacts / "logs/a.log").read_text() == "kept"
    assert build.stages == {"healthy": "FAILURE", "failed already": "SUCCESS"}


def test_unarchive_copies_the_matching_artifacts_and_fails_without_any(run):
    build = run("""node {
        dir('out') { writeFile(file: 'tests/a.jsonl', text: 'kept'); archiveArtifacts 'tests/' }
        unarchive(mapping: ['tests/*.jsonl': 'back'])
        currentBuild.description = readFile('back/tests/a.jsonl')
        unarchive(mapping: ['absent/*': 'back'])
    }""")
    assert (build.result, build.description) == ("FAILURE", "kept")


def test_junit_counts_tests_and_marks_failures_unstable(run):
    build = run("""node {
        writeFile(file: 'a.xml', text: '''<testsuite><testcase name="a"/>
            <testcase name="b"><failure/></testcase><testcase name="c"><skipped/></testcase></testsuite>''')
        stage('test') { currentBuild.description = '' + junit('*.xml').passCount }
        catchError(buildResult: 'SUCCESS') { junit 'absent.xml' }
    }""")
    assert (build.result, build.stages, build.description) == ("UNSTABLE", {"test": "UNSTABLE"}, "1")
    assert build.tests == Counts(total=3, failed=1, skipped=1)
    assert "No test report files were found" in build.log
