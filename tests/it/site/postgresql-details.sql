CREATE EXTENSION unaccent;
CREATE COLLATION bytewise (locale = 'C');
CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TEXT SEARCH DICTIONARY small_words (TEMPLATE = simple, stopwords = english);
CREATE TEXT SEARCH CONFIGURATION plain (COPY = english);
ALTER TEXT SEARCH CONFIGURATION plain ALTER MAPPING FOR word WITH unaccent, small_words;
CREATE TYPE span AS RANGE (SUBTYPE = float8, SUBTYPE_DIFF = float8mi, MULTIRANGE_TYPE_NAME = spans);
CREATE TYPE berth AS (quay text, place int);
CREATE TABLE berths OF berth;
CREATE DOMAIN code AS text COLLATE bytewise;
CREATE UNLOGGED SEQUENCE tickets;

CREATE TABLE boats (
  id int PRIMARY KEY WITH (fillfactor = 60), name text COLLATE caseless, sign code, crew int, log text,
  words tsvector GENERATED ALWAYS AS (to_tsvector('plain', log)) STORED
) WITH (toast.autovacuum_enabled = false);
INSERT INTO boats VALUES (1, 'Tern', 'x', -1, 'Café');
ALTER TABLE boats ADD CONSTRAINT manned CHECK (crew > 0) NOT VALID, ADD FOREIGN KEY (crew) REFERENCES boats NOT VALID;
ALTER DOMAIN code ADD CONSTRAINT long_enough CHECK (length(VALUE) > 2) NOT VALID;
ALTER TABLE boats ALTER log SET STORAGE EXTERNAL, ALTER log SET COMPRESSION pglz, ALTER crew SET STATISTICS 7,
  ALTER crew SET (n_distinct = 3), CLUSTER ON boats_pkey, REPLICA IDENTITY USING INDEX boats_pkey, FORCE ROW LEVEL SECURITY;
CREATE INDEX by_log ON boats (lower(log));
ALTER INDEX by_log ALTER 1 SET STATISTICS 9;
CREATE STATISTICS crews ON id, crew FROM boats;
CREATE RULE keep_boats AS ON DELETE TO boats DO INSTEAD (SELECT 1; SELECT 2);
ALTER TABLE boats DISABLE RULE keep_boats;
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE FUNCTION atomic(n int) RETURNS int BEGIN ATOMIC SELECT 1; SELECT n + 1; END;
CREATE TRIGGER always BEFORE INSERT ON boats FOR EACH ROW EXECUTE FUNCTION pass();
ALTER TABLE boats ENABLE ALWAYS TRIGGER always;
CREATE VIEW names AS SELECT id, log FROM boats;
ALTER VIEW names ALTER log SET DEFAULT 'none';

CREATE TABLE calls (year int, berth text DEFAULT 'south', tons int CHECK (tons > 0), PRIMARY KEY (year)) PARTITION BY LIST (year);
CREATE TABLE calls_2020 PARTITION OF calls FOR VALUES IN (2020) WITH (fillfactor = 50);
CREATE TABLE calls_rest PARTITION OF calls DEFAULT PARTITION BY RANGE (year);
CREATE TABLE calls_old (tons int CONSTRAINT calls_tons_check CHECK (tons > 0), berth text, year int CONSTRAINT old_key PRIMARY KEY);
ALTER TABLE calls_rest ATTACH PARTITION calls_old FOR VALUES FROM (0) TO (2000);
ALTER TABLE calls_2020 ALTER berth SET DEFAULT 'north', ALTER tons SET NOT NULL, REPLICA IDENTITY FULL;
CREATE INDEX own_name ON calls_2020 (berth);
CREATE INDEX ON calls (berth);
CREATE TRIGGER passing AFTER INSERT ON calls FOR EACH ROW EXECUTE FUNCTION pass();
ALTER TABLE calls_2020 DISABLE TRIGGER passing;
INSERT INTO calls VALUES (2020, 'a', 1), (1999, 'b', 2);

COMMENT ON TABLE calls_2020 IS 'A partition';
COMMENT ON VIEW names IS 'A view';
COMMENT ON COLUMN names.log IS 'Its column';
COMMENT ON INDEX by_log IS 'An index';
COMMENT ON FUNCTION pass IS 'A function';
COMMENT ON DOMAIN code IS 'A domain';
COMMENT ON TYPE berth IS 'A type';
COMMENT ON CONSTRAINT manned ON boats IS 'A constraint';
COMMENT ON CONSTRAINT long_enough ON DOMAIN code IS 'Of a domain';
COMMENT ON TRIGGER always ON boats IS 'A trigger';
COMMENT ON RULE keep_boats ON boats IS 'A rule';
COMMENT ON STATISTICS crews IS 'Statistics';
COMMENT ON SCHEMA public IS 'The harbour';

-- It would refuse every later command of a restore.
CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'frozen'; END $$;
CREATE EVENT TRIGGER frozen ON ddl_command_start WHEN TAG IN ('CREATE INDEX', 'ALTER TABLE', 'DROP TABLE') EXECUTE FUNCTION refuse();
ALTER EVENT TRIGGER frozen ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER frozen IS 'An event trigger';
