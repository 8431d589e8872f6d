BEGIN TRANSACTION;
CREATE TABLE examples (
            name TEXT NOT NULL, example_id TEXT NOT NULL, position INTEGER NOT NULL,
            since INTEGER NOT NULL, until INTEGER, split TEXT, cells TEXT NOT NULL
        , key_digest TEXT);
INSERT INTO "examples" VALUES('capitals','pt',0,1,2,'test','{"input":"Portugal"}','2a70d958cb22532f');
INSERT INTO "examples" VALUES('capitals','pt',0,2,NULL,'test','{"input":"Portugal","reference":"Porto"}','2a70d958cb22532f');
CREATE TABLE shares (name TEXT PRIMARY KEY, shares TEXT NOT NULL);
INSERT INTO "shares" VALUES('capitals','{"dev":0.5,"test":0.5}');
CREATE TABLE versions (
            name TEXT NOT NULL, version INTEGER NOT NULL, created TEXT NOT NULL, size INTEGER NOT NULL,
            columns TEXT NOT NULL, key TEXT NOT NULL, metadata TEXT NOT NULL, PRIMARY KEY (name, version)
        );
INSERT INTO "versions" VALUES('capitals',1,'2027-01-02T16:55:37.043848+00:00',1,'["example_id","split","input"]','["input"]','{}');
INSERT INTO "versions" VALUES('capitals',2,'2027-01-02T16:55:37.047801+00:00',1,'["example_id","split","input","reference"]','["input"]','{}');
CREATE INDEX examples_in_order ON examples (name, position);
CREATE UNIQUE INDEX current_examples ON examples (name, example_id) WHERE until IS NULL;
CREATE INDEX examples_by_key ON examples (name, key_digest) WHERE until IS NULL;
CREATE INDEX examples_in_splits ON examples (name) WHERE until IS NULL AND split IS NOT NULL;
COMMIT;
PRAGMA user_version = 2;
