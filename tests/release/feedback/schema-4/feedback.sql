BEGIN TRANSACTION;
CREATE TABLE jmllc_corrections (
	number BIGINT NOT NULL, 
	time DATETIME NOT NULL, 
	row_key VARCHAR(32) NOT NULL, 
	content_key VARCHAR(32) NOT NULL, 
	digest VARCHAR(32) NOT NULL, 
	verdict JSON NOT NULL, 
	answer JSON NOT NULL, 
	"row" JSON NOT NULL, 
	request_key VARCHAR(32), 
	PRIMARY KEY (number)
);
INSERT INTO "jmllc_corrections" VALUES(1,'2027-01-03 15:11:25.558767','f375fad88258e31428bc1ad03e0f13cc','f375fad88258e31428bc1ad03e0f13cc','0d569890dc17747b871179ee46d811d6','{"known":{"shipping":true},"whole":true,"source":null,"unasked":[],"weak":false}','{"model_version":"v1","model_id":"9a5b22cfa154915f","labels":["shipping"],"accepted":{"0.8":[],"0.9":[],"0.95":[],"0.99":[]},"trained_on":false}','{"features":{"text":"my parcel is late"},"id":null,"id_column":null,"others":{},"sparse":false}',NULL);
INSERT INTO "jmllc_corrections" VALUES(2,'2027-01-03 15:11:25.558767','56fde20589f1cd521defae05cb1c2fbe','56fde20589f1cd521defae05cb1c2fbe','6dcf4b56afc55c653ef0ed2fc5fb20aa','{"known":{"billing":true,"new":true},"whole":true,"source":null,"unasked":[],"weak":false}','{"model_version":"v1","model_id":"9a5b22cfa154915f","labels":["billing"],"accepted":{"0.8":[],"0.9":[],"0.95":[],"0.99":[]},"trained_on":false}','{"features":{"text":"größe of the invoice"},"id":null,"id_column":null,"others":{},"sparse":false}',NULL);
INSERT INTO "jmllc_corrections" VALUES(3,'2027-01-03 15:11:25.582197','f375fad88258e31428bc1ad03e0f13cc','f375fad88258e31428bc1ad03e0f13cc','1b43bca749bab0da1b94ab7bf672387c','{"known":{"login":true,"shipping":false},"whole":false,"source":null,"unasked":[],"weak":false}','{"model_version":"v1","model_id":"9a5b22cfa154915f","labels":["shipping"],"accepted":{"0.8":[],"0.9":[],"0.95":[],"0.99":[]},"trained_on":false}','{"features":{"text":"my parcel is late"},"id":null,"id_column":null,"others":{},"sparse":false}',NULL);
INSERT INTO "jmllc_corrections" VALUES(4,'2027-01-03 15:11:25.670561','116b65094a7f6a235a62e7c28c9868e8','116b65094a7f6a235a62e7c28c9868e8','279ffbe78b75f0cf70057f018dd654de','{"known":{"bug":true},"whole":true,"source":"desk","unasked":[],"weak":false}','{"model_version":"v1","model_id":"9a5b22cfa154915f","labels":["shipping"],"accepted":{"0.8":[],"0.9":[],"0.95":[],"0.99":[]},"trained_on":false}','{"features":{"text":"search hangs 8"},"id":null,"id_column":null,"others":{},"sparse":false}','b9c3d71ba3600f0fd2bbc9330da09d76');
INSERT INTO "jmllc_corrections" VALUES(6,'2027-01-03 15:11:25.785524','0b5e8c09ff7c44ea64d5e9ac11833ada','0b5e8c09ff7c44ea64d5e9ac11833ada','1fdd2dc7256ac21d5703b689adbda50c','{"known":{"billing":true},"whole":true,"source":null,"unasked":["login"],"weak":false}','{"model_version":"v1","model_id":"9a5b22cfa154915f","labels":["shipping"],"accepted":{"0.8":[],"0.9":[],"0.95":[],"0.99":[]},"trained_on":false}','{"features":{"text":"search hangs 4"},"id":null,"id_column":null,"others":{},"sparse":false}',NULL);
CREATE TABLE jmllc_feedback (
	schema_version INTEGER NOT NULL, 
	last_number BIGINT NOT NULL
);
INSERT INTO "jmllc_feedback" VALUES(4,7);
CREATE TABLE jmllc_labels (
	"key" VARCHAR(32) NOT NULL, 
	name JSON NOT NULL, 
	since BIGINT NOT NULL, 
	brought BOOLEAN NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "jmllc_labels" VALUES('80270e39ab5a8e50f949b1287e9432ce','"new"',1,1);
INSERT INTO "jmllc_labels" VALUES('faf2805a9391346f02697317fb8aae67','"billing"',1,0);
INSERT INTO "jmllc_labels" VALUES('6e1071bae5b36dc77868b59a8219b27f','"shipping"',1,0);
INSERT INTO "jmllc_labels" VALUES('5dfa1157ba55ee4c7a3b8b366b22d532','"login"',1,0);
INSERT INTO "jmllc_labels" VALUES('49969723b32e2e0953f49e9e3cb8d128','"bug"',4,1);
INSERT INTO "jmllc_labels" VALUES('8775c4038f79620c28b32f445b33c675','"defect"',6,0);
CREATE TABLE jmllc_notes (
	name VARCHAR(32) NOT NULL, 
	value JSON NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "jmllc_notes" VALUES('identity','["2ca891e1dbe8464b"]');
INSERT INTO "jmllc_notes" VALUES('store','["older-81e4bb38a78599f1"]');
INSERT INTO "jmllc_notes" VALUES('sheet','[{"headers":{"ticket_id":"ticket_id","text":"text","town":"town"},"format":null,"style":{"delimiter":",","decimal":".","encoding":"utf-8"},"moments":[],"files":[],"weak_labels":null}]');
INSERT INTO "jmllc_notes" VALUES('arrivals','[1]');
INSERT INTO "jmllc_notes" VALUES('handed_out','[10]');
INSERT INTO "jmllc_notes" VALUES('edits','[{"entries":{"bug":null,"defect":{"description":null,"parents":[],"was":["bug"],"retired":false,"implies_parent":false},"login":{"description":null,"parents":[],"was":[],"retired":true,"implies_parent":false}},"revisions":{"bug":2,"defect":2,"login":3}}]');
INSERT INTO "jmllc_notes" VALUES('forgotten','[[{"ids":[],"contents":["7cfd8cf56ba35a6b0d63b83f17553761"],"first_number":null,"revision":4}]]');
INSERT INTO "jmllc_notes" VALUES('revision','[4]');
CREATE TABLE jmllc_queue (
	place BIGINT NOT NULL, 
	row_key VARCHAR(32) NOT NULL, 
	repeat INTEGER NOT NULL, 
	content_key VARCHAR(32) NOT NULL, 
	state VARCHAR(8) NOT NULL, 
	draw DOUBLE NOT NULL, 
	rank INTEGER, 
	lease_until DOUBLE NOT NULL, 
	drawn BOOLEAN NOT NULL, 
	accepted JSON, 
	"row" JSON NOT NULL, 
	cells JSON NOT NULL, 
	PRIMARY KEY (place)
);
INSERT INTO "jmllc_queue" VALUES(1,'2a2d3d3d369b8847a89bf218df01edd0',0,'2a2d3d3d369b8847a89bf218df01edd0','waiting',1.45437775765772214775e-01,-1,1.79898938562839603421e+09,0,NULL,'{"features":{"text":"search hangs 0"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q0","text":"search hangs 0","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(2,'5232524ec7591da59eca63449d93075a',0,'5232524ec7591da59eca63449d93075a','skipped',3.57622328615962326026e-01,-1,0.0,0,NULL,'{"features":{"text":"search hangs 1"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q1","text":"search hangs 1","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(3,'4526c5f88ef4dcaa648d0cddcb85b10f',0,'4526c5f88ef4dcaa648d0cddcb85b10f','waiting',1.45223008017421162385e-01,-1,1.79898938562839603421e+09,0,NULL,'{"features":{"text":"search hangs 2"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q2","text":"search hangs 2","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(5,'0b5e8c09ff7c44ea64d5e9ac11833ada',0,'0b5e8c09ff7c44ea64d5e9ac11833ada','checked',4.25918214275709750005e-01,NULL,0.0,0,NULL,'{"features":{"text":"search hangs 4"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q4","text":"search hangs 4","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(6,'4f77324760ed30c91f91ee8c78606df3',0,'4f77324760ed30c91f91ee8c78606df3','waiting',3.85797634479407847152e-02,-1,1.79898938562839603421e+09,0,NULL,'{"features":{"text":"search hangs 5"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q5","text":"search hangs 5","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(7,'b131f3145eda905de2f68d260cb96d82',0,'b131f3145eda905de2f68d260cb96d82','waiting',4.11585202498146562888e-01,NULL,0.0,0,NULL,'{"features":{"text":"search hangs 6"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q6","text":"search hangs 6","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(8,'4ea120d8295d6d068ef6bb137cf8d128',0,'4ea120d8295d6d068ef6bb137cf8d128','waiting',7.54021349651962657922e-01,-1,1.79898938562839603421e+09,0,NULL,'{"features":{"text":"search hangs 7"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q7","text":"search hangs 7","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(9,'116b65094a7f6a235a62e7c28c9868e8',0,'116b65094a7f6a235a62e7c28c9868e8','checked',6.31649867392442665448e-01,NULL,0.0,1,'{}','{"features":{"text":"search hangs 8"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q8","text":"search hangs 8","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(10,'87972b43a567a11eb77f884237a0c238',0,'87972b43a567a11eb77f884237a0c238','waiting',1.22370936111747985464e-01,-1,1.79898938562839603421e+09,0,NULL,'{"features":{"text":"search hangs 9"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q9","text":"search hangs 9","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(11,'50e1fad0fee722e99f336df5a3be940f',0,'50e1fad0fee722e99f336df5a3be940f','waiting',1.90362512629669522468e-01,NULL,0.0,0,NULL,'{"features":{"text":"search hangs 10"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q10","text":"search hangs 10","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(12,'e844f904684751abd841b5d6cbb5cb44',0,'e844f904684751abd841b5d6cbb5cb44','waiting',2.65865435168416541777e-01,NULL,0.0,0,NULL,'{"features":{"text":"search hangs 11"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q11","text":"search hangs 11","town":"Köln"}');
CREATE TABLE jmllc_requests (
	"key" VARCHAR(32) NOT NULL, 
	payload VARCHAR(32) NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "jmllc_requests" VALUES('b9c3d71ba3600f0fd2bbc9330da09d76','f5d9122396c7a32a0d58c688c7ef3dbf');
INSERT INTO "jmllc_requests" VALUES('1a9bdbb8d46c77eb0e363f9d2b77c0b0','6ba1efaf641af9462f9e5b210898818a');
CREATE TABLE jmllc_retracted (
	number BIGINT NOT NULL, 
	time DATETIME NOT NULL, 
	row_key VARCHAR(32) NOT NULL, 
	content_key VARCHAR(32) NOT NULL, 
	digest VARCHAR(32) NOT NULL, 
	verdict JSON NOT NULL, 
	answer JSON NOT NULL, 
	"row" JSON NOT NULL, 
	request_key VARCHAR(32), 
	PRIMARY KEY (number)
);
INSERT INTO "jmllc_retracted" VALUES(5,'2027-01-03 15:11:25.690501','b131f3145eda905de2f68d260cb96d82','b131f3145eda905de2f68d260cb96d82','1bc1fe7dc82ea35e030f8a1f151b7183','{"known":{"bug":true},"whole":true,"source":"script","unasked":[],"weak":false}','{"model_version":"v1","model_id":"9a5b22cfa154915f","labels":["shipping"],"accepted":{"0.8":[],"0.9":[],"0.95":[],"0.99":[]},"trained_on":false}','{"features":{"text":"search hangs 6"},"id":null,"id_column":null,"others":{},"sparse":false}','1a9bdbb8d46c77eb0e363f9d2b77c0b0');
CREATE TABLE jmllc_weak (
	number BIGINT NOT NULL, 
	time DATETIME NOT NULL, 
	row_key VARCHAR(32) NOT NULL, 
	content_key VARCHAR(32) NOT NULL, 
	digest VARCHAR(32) NOT NULL, 
	verdict JSON NOT NULL, 
	answer JSON NOT NULL, 
	"row" JSON NOT NULL, 
	request_key VARCHAR(32), 
	PRIMARY KEY (number)
);
INSERT INTO "jmllc_weak" VALUES(7,'2027-01-03 15:11:25.806239','4ea120d8295d6d068ef6bb137cf8d128','4ea120d8295d6d068ef6bb137cf8d128','fe47c6035a0cfdf32942353d2ba9f902','{"known":{"billing":true},"whole":true,"source":"llm","unasked":["login"],"weak":true}','{"model_version":"","model_id":"","labels":[],"accepted":{},"trained_on":false}','{"features":{"text":"search hangs 7"},"id":null,"id_column":null,"others":{},"sparse":false}',NULL);
CREATE INDEX jmllc_corrections_by_row ON jmllc_corrections (row_key, number);
CREATE INDEX ix_jmllc_corrections_request_key ON jmllc_corrections (request_key);
CREATE INDEX jmllc_corrections_by_content ON jmllc_corrections (content_key, number);
CREATE INDEX jmllc_weak_by_content ON jmllc_weak (content_key, number);
CREATE INDEX jmllc_weak_by_row ON jmllc_weak (row_key, number);
CREATE INDEX ix_jmllc_weak_request_key ON jmllc_weak (request_key);
CREATE INDEX ix_jmllc_queue_content_key ON jmllc_queue (content_key);
CREATE INDEX jmllc_queue_by_draw ON jmllc_queue (state, draw);
CREATE INDEX jmllc_queue_by_rank ON jmllc_queue (state, rank);
CREATE INDEX ix_jmllc_queue_drawn ON jmllc_queue (drawn);
CREATE UNIQUE INDEX jmllc_queue_by_row ON jmllc_queue (row_key, repeat);
COMMIT;
