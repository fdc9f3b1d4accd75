BEGIN TRANSACTION;
CREATE TABLE ci_lib_outcome_runs (
	id INTEGER NOT NULL, 
	pipeline_digest VARCHAR(64) NOT NULL, 
	time BIGINT NOT NULL, 
	digest VARCHAR(64) NOT NULL, 
	details TEXT NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (pipeline_digest, time, digest)
);
INSERT INTO "ci_lib_outcome_runs" VALUES(1,'0caa6249bcd2d03d5c0a09b680c080ecd0722124be43cef3a9603996937b9535',1798617600000000,'1a274dff32876babf56380a35ba7d51301bf0d658ebc57c910919bab5f2c0a35','{"run": "jenkins-ck-main-41", "started": "2026-12-30T08:00:00Z", "status": "passed", "seconds": 5400.5, "url": "https://jenkins.example.com/job/ck/job/main/41/", "commit": "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", "branch": "main", "trigger": "push", "split": "ROCM=6.2", "is_main": true, "attempts": {"gpu-01": 1, "gpu-02": 1}, "faults": [{"stage": "test", "node": "gpu-01", "blame": "node", "reason": "the connection to the agent was lost"}]}');
INSERT INTO "ci_lib_outcome_runs" VALUES(2,'0caa6249bcd2d03d5c0a09b680c080ecd0722124be43cef3a9603996937b9535',1798621200000000,'98426e43931113925ae67ff73dd1d52bd9e6f9d6566452cea608b9a37b721941','{"run": "jenkins-ck-PR-7-1", "started": "2026-12-30T09:00:00Z", "status": "failed", "seconds": 720.0, "url": "https://jenkins.example.com/job/ck/job/PR-7/1/", "commit": "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb", "branch": "PR-7", "pull_request": 7, "trigger": "pull_request", "attempts": {"gpu-02": 1}, "slow_nodes": [{"stage": "test", "node": "gpu-02", "reason": "it was slow for the base too"}]}');
INSERT INTO "ci_lib_outcome_runs" VALUES(3,'0caa6249bcd2d03d5c0a09b680c080ecd0722124be43cef3a9603996937b9535',1798624800000000,'4e31b6aa58bdb75220dbb293aee6c07a3aca71822af561f1c3a3b79c9aa0c974','{"run": "jenkins-ck-v1-1", "started": "2026-12-30T10:00:00Z", "status": "fault", "seconds": 12.0, "commit": "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", "tag": "v1", "is_partial": true, "faults": [{"stage": "test", "blame": "service", "reason": "no agent was free"}]}');
CREATE TABLE ci_lib_outcome_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT ci_lib_outcome_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "ci_lib_outcome_version" VALUES('0001');
COMMIT;
