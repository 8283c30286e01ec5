BEGIN TRANSACTION;
CREATE TABLE jmllc_corrections (
	number BIGINT NOT NULL, 
	time DATETIME NOT NULL, 
	row_key VARCHAR(32) NOT NULL, 
	content_key VARCHAR(32) NOT NULL, 
	digest VARCHAR(32) NOT NULL, 
	request_key VARCHAR(32), 
	verdict JSON NOT NULL, 
	answer JSON NOT NULL, 
	"row" JSON NOT NULL, 
	PRIMARY KEY (number)
);
INSERT INTO "jmllc_corrections" VALUES(1,'2026-12-26 08:11:49.141092','f375fad88258e31428bc1ad03e0f13cc','f375fad88258e31428bc1ad03e0f13cc','cf0f91aa4eec215b2ef55da0055e7eaf',NULL,'{"known":{"shipping":true},"whole":true}','{"model_version":"v1","model_id":"9e0a44a19ef02be4","labels":["shipping"],"accepted":{"0.8":[],"0.9":[],"0.95":[],"0.99":[]},"trained_on":false}','{"features":{"text":"my parcel is late"},"id":null,"id_column":null,"others":{},"sparse":false}');
INSERT INTO "jmllc_corrections" VALUES(2,'2026-12-26 08:11:49.141092','56fde20589f1cd521defae05cb1c2fbe','56fde20589f1cd521defae05cb1c2fbe','d8165aad28c5d3d0f08a97067ea5f963',NULL,'{"known":{"billing":true,"new":true},"whole":true}','{"model_version":"v1","model_id":"9e0a44a19ef02be4","labels":["billing"],"accepted":{"0.8":[],"0.9":[],"0.95":[],"0.99":[]},"trained_on":false}','{"features":{"text":"größe of the invoice"},"id":null,"id_column":null,"others":{},"sparse":false}');
INSERT INTO "jmllc_corrections" VALUES(3,'2026-12-26 08:11:49.184167','f375fad88258e31428bc1ad03e0f13cc','f375fad88258e31428bc1ad03e0f13cc','924a59566029d405605de2639fa3fae2',NULL,'{"known":{"login":true,"shipping":false},"whole":false}','{"model_version":"v1","model_id":"9e0a44a19ef02be4","labels":["shipping"],"accepted":{"0.8":[],"0.9":[],"0.95":[],"0.99":[]},"trained_on":false}','{"features":{"text":"my parcel is late"},"id":null,"id_column":null,"others":{},"sparse":false}');
CREATE TABLE jmllc_feedback (
	schema_version INTEGER NOT NULL, 
	last_number BIGINT NOT NULL
);
INSERT INTO "jmllc_feedback" VALUES(1,3);
CREATE TABLE jmllc_labels (
	"key" VARCHAR(32) NOT NULL, 
	name JSON NOT NULL, 
	since BIGINT NOT NULL, 
	brought BOOLEAN NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "jmllc_labels" VALUES('5dfa1157ba55ee4c7a3b8b366b22d532','"login"',1,0);
INSERT INTO "jmllc_labels" VALUES('6e1071bae5b36dc77868b59a8219b27f','"shipping"',1,0);
INSERT INTO "jmllc_labels" VALUES('faf2805a9391346f02697317fb8aae67','"billing"',1,0);
INSERT INTO "jmllc_labels" VALUES('80270e39ab5a8e50f949b1287e9432ce','"new"',1,1);
CREATE INDEX ix_jmllc_corrections_request_key ON jmllc_corrections (request_key);
CREATE INDEX jmllc_corrections_by_row ON jmllc_corrections (row_key, number);
CREATE INDEX jmllc_corrections_by_content ON jmllc_corrections (content_key, number);
COMMIT;
