BEGIN TRANSACTION;
CREATE TABLE ci_lib_build_files (
	stage_id INTEGER NOT NULL, 
	first_number INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (stage_id, first_number)
);
INSERT INTO "ci_lib_build_files" VALUES(1,0,1798692550672154,X'789C8B8E564ACECF2BD34B56D2514A2ACDCC49D177F64DCC4E75CBCC492DD6CF4E2DCA4BCD29D64BC92CD287A8D2CB578AD589564A4FCDCD25AC05A20AA425160023FD2357');
CREATE TABLE ci_lib_build_runs (
	id INTEGER NOT NULL, 
	stage_id INTEGER NOT NULL, 
	digest VARCHAR(64) NOT NULL, 
	time BIGINT NOT NULL, 
	details TEXT NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (stage_id, digest)
);
INSERT INTO "ci_lib_build_runs" VALUES(1,1,'120b41475bc206c10041bc748e9881e265f6e5f9caad90377c0512a45e9a1c49',1798692537879879,'{"run": "20261231-044857-374fd6", "started": "2026-12-31T04:48:57.879879Z", "commit": "7fa9b3c8cd96327872dd31f9d14115fc30ebe994", "trigger": "local", "node": "builder-01", "package_sizes": {"kernels": 11122}, "compiled": 2, "compile_seconds": 0.805}');
INSERT INTO "ci_lib_build_runs" VALUES(2,1,'296118bee966627f7ed6f906c674794139d88d3300b448d1bd05da46eb006fd9',1798692550672154,'{"run": "20261231-044910-b863a5", "started": "2026-12-31T04:49:10.672154Z", "commit": "b2e727a3a2469deca9bde2cb9bf947ae5fde2e9c", "trigger": "local", "node": "builder-01", "package_sizes": {"kernels": 11304}, "compiled": 1, "compile_seconds": 0.505, "cache_hits": 1}');
CREATE TABLE ci_lib_build_stages (
	id INTEGER NOT NULL, 
	pipeline_digest VARCHAR(64) NOT NULL, 
	digest VARCHAR(64) NOT NULL, 
	time BIGINT NOT NULL, 
	details TEXT NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (pipeline_digest, digest)
);
INSERT INTO "ci_lib_build_stages" VALUES(1,'d27b8b35b83c6d4cee3c318b6c35d2bb4f669e46ce1171f16aec1b4f6c630caa','bb80c13cb2c2f8c45f2ce1e6f8c1d2a78bded3c7d9748e5c97efea3f84280f17',1798692550672154,'{"pipeline": "pinned-builds", "split": "", "stage": "build"}');
CREATE TABLE ci_lib_build_times (
	run_id INTEGER NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (run_id)
);
INSERT INTO "ci_lib_build_times" VALUES(1,X'789C8B8E36D0318CD589363132D531B630888D050026B40444');
INSERT INTO "ci_lib_build_times" VALUES(2,X'789C8B8E36D0318CD589CE2BCDC9D13135308D8D050032BB0563');
CREATE TABLE ci_lib_build_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT ci_lib_build_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "ci_lib_build_version" VALUES('0001');
COMMIT;
