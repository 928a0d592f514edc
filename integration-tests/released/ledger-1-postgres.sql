CREATE SCHEMA _blobsluice;
CREATE SCHEMA s;
CREATE TABLE _blobsluice.files (
    pipeline text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    path text,
    version_id text,
    dataset text DEFAULT ''::text NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    status text,
    etag text,
    modified_at text,
    size bigint,
    labels text,
    fingerprint text,
    failure text,
    contents text
);
CREATE TABLE _blobsluice.format (
    version bigint NOT NULL
);
CREATE TABLE _blobsluice.history (
    pipeline text,
    at bigint,
    text text,
    changed_table text
);
CREATE TABLE _blobsluice.holdings (
    pipeline text NOT NULL,
    id text NOT NULL,
    file text NOT NULL,
    version text NOT NULL,
    rows bigint
);
CREATE TABLE _blobsluice.pipelines (
    name text NOT NULL,
    generation bigint NOT NULL,
    settings text NOT NULL,
    tables bigint DEFAULT 0 NOT NULL
);
CREATE TABLE _blobsluice.rejects (
    file text,
    line bigint,
    reason text,
    raw text,
    version text,
    pipeline text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE _blobsluice.tables (
    pipeline text NOT NULL,
    id text NOT NULL,
    place text NOT NULL,
    mark text NOT NULL,
    shape text NOT NULL
);
CREATE TABLE s.kept (
    id bigint,
    __file text NOT NULL COLLATE pg_catalog."C",
    __line bigint NOT NULL,
    __version text DEFAULT ''::text NOT NULL,
    __modified_at timestamp with time zone,
    __loaded_at timestamp with time zone
);
CREATE TABLE s.keyed (
    id bigint NOT NULL,
    __file text COLLATE pg_catalog."C",
    __line bigint,
    __modified_at timestamp with time zone,
    __loaded_at timestamp with time zone
);
CREATE TABLE s.plain (
    id bigint,
    __file text NOT NULL COLLATE pg_catalog."C",
    __line bigint NOT NULL,
    __modified_at timestamp with time zone,
    __loaded_at timestamp with time zone,
    v text
);
INSERT INTO _blobsluice.files VALUES ('test', 'plain/a.csv', 'plain/a.csv', '', '', 1, 'loaded', 'fda7cbb46e18a48b224e97ad8ccdb962', '2027-01-01T06:10:20.980190044Z', 24, '', '4aa712ff9c569820930cf2e3dda048b0', 'null', '{"hash":"b4be90a7a5e8df6470969c7459f0c790","size":24,"row_version":"","fed":[{"table":"3111499965d8360a8d0c777b7af588fc","rows":2}],"rows_rejected":1,"warnings":[]}');
INSERT INTO _blobsluice.files VALUES ('test', 'plain/cut.csv.gz', 'plain/cut.csv.gz', '', '', 1, 'failed', '234c50e602bcc9f647e993b242e0e665', '2027-01-01T06:10:21.044190044Z', 3, '', '4aa712ff9c569820930cf2e3dda048b0', '{"class":"bad_file","cause":"the gzip stream ends early, at byte 3","remedy":"ask for the file to be sent again","member":null,"line":null}', '{"hash":"","size":0,"row_version":"","fed":[],"rows_rejected":0,"warnings":[]}');
INSERT INTO _blobsluice.files VALUES ('test', 'keyed/a.csv', 'keyed/a.csv', '', '', 1, 'loaded', '8d33eac982206e0476cf7951278da055', '2026-01-02T00:00:00Z', 7, '', '8254cad33a02fadce4462142983f63eb', 'null', '{"hash":"5d87d771c36cadbfd675b67985cdef74","size":7,"row_version":"","fed":[{"table":"f0bb86963bbe161243892dc50fcddfa0","rows":2}],"rows_rejected":0,"warnings":[]}');
INSERT INTO _blobsluice.files VALUES ('test', 'keyed/b.csv', 'keyed/b.csv', '', '', 1, 'loaded', '611a0f534d74b3d1a473351d4f715955', '2026-01-03T00:00:00Z', 7, '', '8254cad33a02fadce4462142983f63eb', 'null', '{"hash":"e7d2c9e0cbdc542e7dc33ec2b19850c5","size":7,"row_version":"","fed":[{"table":"f0bb86963bbe161243892dc50fcddfa0","rows":2}],"rows_rejected":0,"warnings":[]}');
INSERT INTO _blobsluice.files VALUES ('test', 'keyed/lost.csv', 'keyed/lost.csv', '', '', 1, 'loaded', '9098ee10e1303bfc594d4c619d7f8569', '2026-01-01T00:00:00Z', 5, '', '8254cad33a02fadce4462142983f63eb', 'null', '{"hash":"d214065f66616bc6e28924aa58851166","size":5,"row_version":"","fed":[{"table":"f0bb86963bbe161243892dc50fcddfa0","rows":1}],"rows_rejected":0,"warnings":[]}');
INSERT INTO _blobsluice.files VALUES ('test', 'plain/b.zip', 'plain/b.zip', '', '', 1, 'loaded', '0a6bd1f19892565e1ff1cfcc1d18d129', '2027-01-01T06:10:21.041603767Z', 115, '', 'c158227759db375470cfcf49d7b9bc75', 'null', '{"hash":"d5186209230a4bbc89ac44c9a45d1d03","size":115,"row_version":"","fed":[{"table":"3111499965d8360a8d0c777b7af588fc","member":"m.csv","rows":1}],"rows_rejected":0,"warnings":[]}');
INSERT INTO _blobsluice.files VALUES ('other', 'kept/a.csv', 'kept/a.csv', '', '', 2, 'loaded', 'd2455528f24e323c86291e497343cb50', '2027-01-01T06:10:21.364190046Z', 7, '', '60ef9b130d749aedb7d323c162712c92', 'null', '{"hash":"e7d2c9e0cbdc542e7dc33ec2b19850c5","size":7,"row_version":"d2455528f24e323c86291e497343cb50","fed":[{"table":"f9d3c75ada44e577e34465c438ce8a2c","rows":2}],"rows_rejected":0,"warnings":[]}');
INSERT INTO _blobsluice.format VALUES (1);
INSERT INTO _blobsluice.history VALUES ('test', 1798783821151844, 'made table s.plain', 's.plain');
INSERT INTO _blobsluice.history VALUES ('test', 1798783821162825, 'made table s.keyed', 's.keyed');
INSERT INTO _blobsluice.history VALUES ('test', 1798783821170799, 'changed table s.plain: added v (text)', 's.plain');
INSERT INTO _blobsluice.history VALUES ('test', 1798783821223644, 'sync: 5 files loaded (8 rows), 1 failed, 1 row rejected', NULL);
INSERT INTO _blobsluice.history VALUES ('other', 1798783821337992, 'made table s.kept', 's.kept');
INSERT INTO _blobsluice.history VALUES ('other', 1798783821356538, 'sync: 1 file loaded (1 row)', NULL);
INSERT INTO _blobsluice.history VALUES ('other', 1798783821450398, 'sync: 1 file loaded (2 rows)', NULL);
INSERT INTO _blobsluice.holdings VALUES ('test', 'f0bb86963bbe161243892dc50fcddfa0', 'keyed/b.csv', '', 2);
INSERT INTO _blobsluice.holdings VALUES ('test', 'f0bb86963bbe161243892dc50fcddfa0', 'keyed/a.csv', '', 1);
INSERT INTO _blobsluice.pipelines VALUES ('test', 1, '5b64c3ebe0baaedc80a9850fb3b8c1f4', 2);
INSERT INTO _blobsluice.pipelines VALUES ('other', 1, 'b1dcf2fb908fd92ec416a51c60d46345', 1);
INSERT INTO _blobsluice.rejects VALUES ('plain/a.csv', 4, 'the row has 3 cells, and the header has 2', '3,too,long', '', 'test', 'plain/a.csv');
INSERT INTO _blobsluice.tables VALUES ('test', 'f0bb86963bbe161243892dc50fcddfa0', '"s"."keyed"', '_blobsluice_3cfaf0eba3854d32178c2dc81bc21a8a', '{"key":{"schema":"s","name":"keyed","origin":"","dataset":""},"name":{"schema":"s","name":"keyed"},"revision":1,"layout":{"key":["id"],"single_file":false,"version":false,"metadata":false,"tags":false,"rescued":false},"columns":[{"name":"id","source":"id","type":"integer"}]}');
INSERT INTO _blobsluice.tables VALUES ('test', '3111499965d8360a8d0c777b7af588fc', '"s"."plain"', '_blobsluice_d415f798e3ecf7c1507bc0dc4b05ffd0', '{"key":{"schema":"s","name":"plain","origin":"","dataset":""},"name":{"schema":"s","name":"plain"},"revision":2,"layout":{"key":[],"single_file":false,"version":false,"metadata":false,"tags":false,"rescued":false},"columns":[{"name":"id","source":"id","type":"integer"},{"name":"v","source":"v","type":"text"}]}');
INSERT INTO _blobsluice.tables VALUES ('other', 'f9d3c75ada44e577e34465c438ce8a2c', '"s"."kept"', '_blobsluice_a6d24d9ade39aac83a0db0c163a9b233', '{"key":{"schema":"s","name":"kept","origin":"","dataset":""},"name":{"schema":"s","name":"kept"},"revision":1,"layout":{"key":[],"single_file":false,"version":true,"metadata":false,"tags":false,"rescued":false},"columns":[{"name":"id","source":"id","type":"integer"}]}');
INSERT INTO s.kept VALUES (1, 'kept/a.csv', 2, '697d995a95c9945e80f01196382e19a2', '2027-01-01 06:10:21.05219+00', '2027-01-01 06:10:21.342934+00');
INSERT INTO s.kept VALUES (2, 'kept/a.csv', 2, 'd2455528f24e323c86291e497343cb50', '2027-01-01 06:10:21.36419+00', '2027-01-01 06:10:21.43369+00');
INSERT INTO s.kept VALUES (3, 'kept/a.csv', 3, 'd2455528f24e323c86291e497343cb50', '2027-01-01 06:10:21.36419+00', '2027-01-01 06:10:21.43369+00');
INSERT INTO s.keyed VALUES (1, 'keyed/a.csv', 2, '2026-01-02 00:00:00+00', '2027-01-01 06:10:21.178349+00');
INSERT INTO s.keyed VALUES (2, 'keyed/b.csv', 2, '2026-01-03 00:00:00+00', '2027-01-01 06:10:21.178349+00');
INSERT INTO s.keyed VALUES (3, 'keyed/b.csv', 3, '2026-01-03 00:00:00+00', '2027-01-01 06:10:21.178349+00');
INSERT INTO s.plain VALUES (1, 'plain/a.csv', 2, '2027-01-01 06:10:20.98019+00', '2027-01-01 06:10:21.178576+00', 'a');
INSERT INTO s.plain VALUES (2, 'plain/a.csv', 3, '2027-01-01 06:10:20.98019+00', '2027-01-01 06:10:21.178576+00', 'b');
INSERT INTO s.plain VALUES (5, 'plain/b.zip!/m.csv', 2, '2027-01-01 06:10:21.041603+00', '2027-01-01 06:10:21.202188+00', NULL);
ALTER TABLE ONLY _blobsluice.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (pipeline, key);
ALTER TABLE ONLY _blobsluice.holdings
    ADD CONSTRAINT holdings_pkey PRIMARY KEY (pipeline, id, file, version);
ALTER TABLE ONLY _blobsluice.pipelines
    ADD CONSTRAINT pipelines_pkey PRIMARY KEY (name);
ALTER TABLE ONLY _blobsluice.tables
    ADD CONSTRAINT tables_pkey PRIMARY KEY (pipeline, id);
ALTER TABLE ONLY s.keyed
    ADD CONSTRAINT _blobsluice_3cfaf0eba3854d32178c2dc81bc21a8a PRIMARY KEY (id);
ALTER TABLE ONLY s.kept
    ADD CONSTRAINT _blobsluice_a6d24d9ade39aac83a0db0c163a9b233 PRIMARY KEY (__file, __line, __version);
ALTER TABLE ONLY s.plain
    ADD CONSTRAINT _blobsluice_d415f798e3ecf7c1507bc0dc4b05ffd0 PRIMARY KEY (__file, __line);
CREATE INDEX _blobsluice_files_index ON _blobsluice.files USING btree (pipeline, dataset, key) WHERE (dataset <> ''::text);
CREATE INDEX _blobsluice_history_index ON _blobsluice.history USING btree (pipeline, at);
CREATE INDEX _blobsluice_rejects_index ON _blobsluice.rejects USING btree (pipeline, key, line);
CREATE INDEX _blobsluice_tables_index ON _blobsluice.tables USING btree (place);
