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
INSERT INTO "jmllc_corrections" VALUES(1,'2027-01-02 15:45:00.741073','f375fad88258e31428bc1ad03e0f13cc','f375fad88258e31428bc1ad03e0f13cc','8024ccbb7460fd54f57de198744ee0ab','{"known":{"shipping":true},"whole":true,"source":null,"unasked":[]}','{"model_version":"v1","model_id":"a8b4e836eff416bf","labels":["shipping"],"accepted":{"0.8":[],"0.9":[],"0.95":[],"0.99":[]},"trained_on":false}','{"features":{"text":"my parcel is late"},"id":null,"id_column":null,"others":{},"sparse":false}',NULL);
INSERT INTO "jmllc_corrections" VALUES(2,'2027-01-02 15:45:00.741073','56fde20589f1cd521defae05cb1c2fbe','56fde20589f1cd521defae05cb1c2fbe','1da98d41be4bea575691478db829ea1b','{"known":{"billing":true,"new":true},"whole":true,"source":null,"unasked":[]}','{"model_version":"v1","model_id":"a8b4e836eff416bf","labels":["billing"],"accepted":{"0.8":[],"0.9":[],"0.95":[],"0.99":[]},"trained_on":false}','{"features":{"text":"größe of the invoice"},"id":null,"id_column":null,"others":{},"sparse":false}',NULL);
INSERT INTO "jmllc_corrections" VALUES(3,'2027-01-02 15:45:00.761440','f375fad88258e31428bc1ad03e0f13cc','f375fad88258e31428bc1ad03e0f13cc','13be60b0a42c92ff51cbc88364a8c179','{"known":{"login":true,"shipping":false},"whole":false,"source":null,"unasked":[]}','{"model_version":"v1","model_id":"a8b4e836eff416bf","labels":["shipping"],"accepted":{"0.8":[],"0.9":[],"0.95":[],"0.99":[]},"trained_on":false}','{"features":{"text":"my parcel is late"},"id":null,"id_column":null,"others":{},"sparse":false}',NULL);
INSERT INTO "jmllc_corrections" VALUES(4,'2027-01-02 15:45:00.842941','4f77324760ed30c91f91ee8c78606df3','4f77324760ed30c91f91ee8c78606df3','cd9e2f9c058e4c6dc3b5182b195d6651','{"known":{"bug":true},"whole":true,"source":"desk","unasked":[]}','{"model_version":"v1","model_id":"a8b4e836eff416bf","labels":["shipping"],"accepted":{"0.8":[],"0.9":[],"0.95":[],"0.99":[]},"trained_on":false}','{"features":{"text":"search hangs 5"},"id":null,"id_column":null,"others":{},"sparse":false}','b9c3d71ba3600f0fd2bbc9330da09d76');
INSERT INTO "jmllc_corrections" VALUES(6,'2027-01-02 15:45:00.930233','7cfd8cf56ba35a6b0d63b83f17553761','7cfd8cf56ba35a6b0d63b83f17553761','913b4e381b689863abca39d6c6a7ae6f','{"known":{"billing":true},"whole":true,"source":null,"unasked":["login"]}','{"model_version":"v1","model_id":"a8b4e836eff416bf","labels":["shipping"],"accepted":{"0.8":[],"0.9":[],"0.95":[],"0.99":[]},"trained_on":false}','{"features":{"text":"search hangs 3"},"id":null,"id_column":null,"others":{},"sparse":false}',NULL);
CREATE TABLE jmllc_feedback (
	schema_version INTEGER NOT NULL, 
	last_number BIGINT NOT NULL
);
INSERT INTO "jmllc_feedback" VALUES(3,6);
CREATE TABLE jmllc_labels (
	"key" VARCHAR(32) NOT NULL, 
	name JSON NOT NULL, 
	since BIGINT NOT NULL, 
	brought BOOLEAN NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "jmllc_labels" VALUES('80270e39ab5a8e50f949b1287e9432ce','"new"',1,1);
INSERT INTO "jmllc_labels" VALUES('5dfa1157ba55ee4c7a3b8b366b22d532','"login"',1,0);
INSERT INTO "jmllc_labels" VALUES('6e1071bae5b36dc77868b59a8219b27f','"shipping"',1,0);
INSERT INTO "jmllc_labels" VALUES('faf2805a9391346f02697317fb8aae67','"billing"',1,0);
INSERT INTO "jmllc_labels" VALUES('49969723b32e2e0953f49e9e3cb8d128','"bug"',4,1);
INSERT INTO "jmllc_labels" VALUES('8775c4038f79620c28b32f445b33c675','"defect"',6,0);
CREATE TABLE jmllc_notes (
	name VARCHAR(32) NOT NULL, 
	value JSON NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "jmllc_notes" VALUES('identity','["164c87af4318a63b"]');
INSERT INTO "jmllc_notes" VALUES('store','["older-20d7f750873829ce"]');
INSERT INTO "jmllc_notes" VALUES('sheet','[{"headers":{"ticket_id":"ticket_id","text":"text","town":"town"},"format":null,"style":{"delimiter":",","decimal":".","encoding":"utf-8"},"moments":[],"files":[]}]');
INSERT INTO "jmllc_notes" VALUES('arrivals','[1]');
INSERT INTO "jmllc_notes" VALUES('handed_out','[10]');
INSERT INTO "jmllc_notes" VALUES('edits','[{"entries":{"bug":null,"defect":{"description":null,"parents":[],"was":["bug"],"retired":false,"implies_parent":false},"login":{"description":null,"parents":[],"was":[],"retired":true,"implies_parent":false}},"revisions":{"bug":2,"defect":2,"login":3}}]');
INSERT INTO "jmllc_notes" VALUES('forgotten','[[{"ids":[],"contents":["116b65094a7f6a235a62e7c28c9868e8"],"first_number":null,"revision":4}]]');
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
INSERT INTO "jmllc_queue" VALUES(1,'2a2d3d3d369b8847a89bf218df01edd0',0,'2a2d3d3d369b8847a89bf218df01edd0','skipped',6.12793709544949827261e-01,-1,0.0,0,NULL,'{"features":{"text":"search hangs 0"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q0","text":"search hangs 0","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(2,'5232524ec7591da59eca63449d93075a',0,'5232524ec7591da59eca63449d93075a','waiting',3.41836096509129383491e-02,-1,1.79890500080074334145e+09,0,NULL,'{"features":{"text":"search hangs 1"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q1","text":"search hangs 1","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(3,'4526c5f88ef4dcaa648d0cddcb85b10f',0,'4526c5f88ef4dcaa648d0cddcb85b10f','waiting',4.58447125008685785196e-01,NULL,0.0,0,NULL,'{"features":{"text":"search hangs 2"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q2","text":"search hangs 2","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(4,'7cfd8cf56ba35a6b0d63b83f17553761',0,'7cfd8cf56ba35a6b0d63b83f17553761','checked',6.4545033171193633148e-01,NULL,0.0,0,NULL,'{"features":{"text":"search hangs 3"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q3","text":"search hangs 3","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(5,'0b5e8c09ff7c44ea64d5e9ac11833ada',0,'0b5e8c09ff7c44ea64d5e9ac11833ada','waiting',9.05000694877535649673e-01,-1,1.79890500080074334145e+09,0,NULL,'{"features":{"text":"search hangs 4"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q4","text":"search hangs 4","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(6,'4f77324760ed30c91f91ee8c78606df3',0,'4f77324760ed30c91f91ee8c78606df3','checked',5.90822637044937537531e-01,NULL,0.0,1,'{}','{"features":{"text":"search hangs 5"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q5","text":"search hangs 5","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(7,'b131f3145eda905de2f68d260cb96d82',0,'b131f3145eda905de2f68d260cb96d82','waiting',3.43143945540022921036e-01,-1,1.79890500080074334145e+09,0,NULL,'{"features":{"text":"search hangs 6"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q6","text":"search hangs 6","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(8,'4ea120d8295d6d068ef6bb137cf8d128',0,'4ea120d8295d6d068ef6bb137cf8d128','waiting',6.45248075102089591048e-01,NULL,0.0,0,NULL,'{"features":{"text":"search hangs 7"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q7","text":"search hangs 7","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(10,'87972b43a567a11eb77f884237a0c238',0,'87972b43a567a11eb77f884237a0c238','waiting',7.42131083952594083896e-02,-1,1.79890500080074334145e+09,0,NULL,'{"features":{"text":"search hangs 9"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q9","text":"search hangs 9","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(11,'50e1fad0fee722e99f336df5a3be940f',0,'50e1fad0fee722e99f336df5a3be940f','waiting',3.70009882813593260486e-01,NULL,0.0,0,NULL,'{"features":{"text":"search hangs 10"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q10","text":"search hangs 10","town":"Köln"}');
INSERT INTO "jmllc_queue" VALUES(12,'e844f904684751abd841b5d6cbb5cb44',0,'e844f904684751abd841b5d6cbb5cb44','waiting',0.0898392159286574,-1,1.79890500080074334145e+09,0,NULL,'{"features":{"text":"search hangs 11"},"id":null,"id_column":null,"others":{},"sparse":false}','{"ticket_id":"Q11","text":"search hangs 11","town":"Köln"}');
CREATE TABLE jmllc_requests (
	"key" VARCHAR(32) NOT NULL, 
	payload VARCHAR(32) NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "jmllc_requests" VALUES('b9c3d71ba3600f0fd2bbc9330da09d76','248291d54bf94b54f09d4fbaa05589cb');
INSERT INTO "jmllc_requests" VALUES('1a9bdbb8d46c77eb0e363f9d2b77c0b0','5a701e1fd53950d69ba3e0546d52b46d');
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
INSERT INTO "jmllc_retracted" VALUES(5,'2027-01-02 15:45:00.857796','4ea120d8295d6d068ef6bb137cf8d128','4ea120d8295d6d068ef6bb137cf8d128','b55038fe03f6651aeda9b279ba35330f','{"known":{"bug":true},"whole":true,"source":"script","unasked":[]}','{"model_version":"v1","model_id":"a8b4e836eff416bf","labels":["shipping"],"accepted":{"0.8":[],"0.9":[],"0.95":[],"0.99":[]},"trained_on":false}','{"features":{"text":"search hangs 7"},"id":null,"id_column":null,"others":{},"sparse":false}','1a9bdbb8d46c77eb0e363f9d2b77c0b0');
CREATE INDEX ix_jmllc_corrections_request_key ON jmllc_corrections (request_key);
CREATE INDEX jmllc_corrections_by_row ON jmllc_corrections (row_key, number);
CREATE INDEX jmllc_corrections_by_content ON jmllc_corrections (content_key, number);
CREATE INDEX jmllc_queue_by_rank ON jmllc_queue (state, rank);
CREATE INDEX ix_jmllc_queue_drawn ON jmllc_queue (drawn);
CREATE UNIQUE INDEX jmllc_queue_by_row ON jmllc_queue (row_key, repeat);
CREATE INDEX ix_jmllc_queue_content_key ON jmllc_queue (content_key);
CREATE INDEX jmllc_queue_by_draw ON jmllc_queue (state, draw);
COMMIT;
