-- Stands before each query: the users' own schemas and relations, without what extensions bring.
WITH RECURSIVE own AS (
  SELECT oid, nspname FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
), borrowed AS (
  SELECT objid FROM pg_depend WHERE deptype = 'e' OR (deptype = 'i' AND classid = 'pg_proc'::regclass)
  UNION ALL
  SELECT typrelid FROM pg_type JOIN pg_depend ON objid = pg_type.oid AND deptype = 'e' WHERE typrelid <> 0
), config AS (
  -- An extension's tables and sequences that its users fill, and the WHERE clause that finds their rows.
  SELECT relid, clause FROM pg_extension, unnest(extconfig, extcondition) listed (relid, clause)
), any_rel AS (
  SELECT c.*, nspname, format('%I.%I', nspname, relname) AS quoted,
         CASE nspname WHEN 'public' THEN relname::text ELSE nspname || '.' || relname END AS label
  FROM pg_class c JOIN own ON own.oid = relnamespace
), rel AS (
  SELECT * FROM any_rel WHERE oid NOT IN (SELECT objid FROM borrowed)
), filled AS (
  SELECT * FROM any_rel WHERE oid NOT IN (SELECT objid FROM borrowed) OR oid IN (SELECT relid FROM config)
), tab AS (
  -- The tables whose rows are stored. A partition's are read through its parent.
  SELECT * FROM filled WHERE relkind IN ('r', 'p') AND NOT relispartition
), base AS (
  SELECT oid, typbasetype, typtypmod FROM pg_type WHERE typtype = 'd'
  UNION ALL
  SELECT base.oid, t.typbasetype, t.typtypmod FROM base JOIN pg_type t ON t.oid = base.typbasetype AND t.typtype = 'd'
), typ AS (
  SELECT t.*, format_type(t.oid, NULL) AS quoted FROM pg_type t JOIN own ON own.oid = typnamespace
  WHERE t.oid NOT IN (SELECT objid FROM borrowed)
), counter AS (
  SELECT rel.oid, quoted, relpersistence, seqtypid,
         format('START %s INCREMENT %s MINVALUE %s MAXVALUE %s CACHE %s %sCYCLE', seqstart, seqincrement,
                seqmin, seqmax, seqcache, CASE WHEN seqcycle THEN '' ELSE 'NO ' END) AS options,
         d.deptype, d.refobjid, d.refobjsubid
  FROM rel JOIN pg_sequence ON seqrelid = rel.oid
  LEFT JOIN pg_depend d ON d.objid = rel.oid AND d.classid = 'pg_class'::regclass
       AND d.refclassid = 'pg_class'::regclass AND d.deptype IN ('a', 'i')
)
