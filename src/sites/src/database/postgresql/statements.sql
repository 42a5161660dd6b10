-- What each statement makes, that thing's name, and its text. omissions.sql names all else that pg_dump keeps.
, col AS (
  SELECT attrelid, string_agg(concat_ws(' ',
    quote_ident(attname), format_type(atttypid, atttypmod),
    CASE WHEN attcollation <> t.typcollation THEN 'COLLATE ' || attcollation::regcollation END,
    CASE WHEN attidentity <> '' AND NOT relispartition THEN
           format('GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s)',
                  CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, counter.quoted, options)
         WHEN attgenerated <> '' THEN
           format('GENERATED ALWAYS AS (%s) %s', pg_get_expr(adbin, adrelid),
                  CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END)
         ELSE 'DEFAULT ' || pg_get_expr(adbin, adrelid) END,
    CASE WHEN attnotnull AND NOT EXISTS (
      SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'n' AND conkey[1] = attnum AND NOT convalidated
    ) THEN 'NOT NULL' END), E',\n  ' ORDER BY attnum) AS definitions
  FROM rel
  JOIN pg_attribute ON attrelid = rel.oid AND attnum > 0 AND NOT attisdropped
  JOIN pg_type t ON t.oid = atttypid
  LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
  LEFT JOIN counter ON deptype = 'i' AND refobjid = attrelid AND refobjsubid = attnum
  WHERE relkind IN ('r', 'p', 'c', 'f')
  GROUP BY attrelid
), made AS (
  -- A foreign table that is a partition becomes a plain one, since its rows are stored with its parent's.
  SELECT rel.*, concat(
    format(E'CREATE %sTABLE %s (\n  %s\n)', CASE rel.relpersistence WHEN 'u' THEN 'UNLOGGED ' END, quoted, definitions),
    ' PARTITION BY ' || pg_get_partkeydef(rel.oid),
    ' WITH (' || array_to_string(NULLIF(rel.reloptions || ARRAY(SELECT 'toast.' || unnest(toast.reloptions)), '{}'), ', ') || ')'
  ) AS sql
  FROM rel LEFT JOIN col ON attrelid = rel.oid LEFT JOIN pg_class toast ON toast.oid = rel.reltoastrelid
  WHERE rel.relkind IN ('r', 'p') OR (rel.relkind = 'f' AND rel.relispartition)
), depth AS (
  -- A partition's index or key is made before its parent's, which then takes it over under its own name.
  SELECT oid, (SELECT count(*) FROM pg_partition_ancestors(oid)) / 1000.0 AS below FROM rel
), firing (code, words) AS (
  VALUES ('O', 'ENABLE'), ('D', 'DISABLE'), ('R', 'ENABLE REPLICA'), ('A', 'ENABLE ALWAYS')
), statement (rank, makes, name, sql) AS (
  SELECT 1, 'schema', quote_ident(nspname) COLLATE "C", format('CREATE SCHEMA IF NOT EXISTS %I', nspname) COLLATE "C"
  FROM own WHERE nspname <> 'public' AND oid NOT IN (SELECT objid FROM borrowed)
UNION ALL
  SELECT 2, 'extension', quote_ident(extname),
         format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %s', extname, extnamespace::regnamespace)
  FROM pg_extension WHERE extname <> 'plpgsql'
UNION ALL
  SELECT 2.1, 'collation', c.oid::regcollation::text, format('CREATE COLLATION %s (%s)', c.oid::regcollation, concat_ws(', ',
    'provider = ' || CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
    'deterministic = ' || collisdeterministic::text, 'rules = ' || quote_literal(field ->> 'collicurules'),
    -- The column that has the locale differs from version to version.
    COALESCE('locale = ' || quote_literal(COALESCE(field ->> 'colllocale', field ->> 'colliculocale')),
             format('lc_collate = %L, lc_ctype = %L', collcollate, collctype))))
  FROM pg_collation c JOIN own ON own.oid = collnamespace, to_jsonb(c) field WHERE c.oid NOT IN (SELECT objid FROM borrowed)
UNION ALL
  SELECT 2.2, 'text search dictionary', d.oid::regdictionary::text,
         format('CREATE TEXT SEARCH DICTIONARY %s (TEMPLATE = %s.%I%s)', d.oid::regdictionary, tmplnamespace::regnamespace,
                tmplname, ', ' || dictinitoption)
  FROM pg_ts_dict d JOIN own ON own.oid = dictnamespace JOIN pg_ts_template t ON t.oid = dicttemplate
  WHERE d.oid NOT IN (SELECT objid FROM borrowed)
UNION ALL
  SELECT 2.3, 'text search configuration', c.oid::regconfig::text, concat(
    format('CREATE TEXT SEARCH CONFIGURATION %s (PARSER = %s.%I)', c.oid::regconfig, prsnamespace::regnamespace, prsname),
    (SELECT string_agg(format('; ALTER TEXT SEARCH CONFIGURATION %s ADD MAPPING FOR %I WITH %s', c.oid::regconfig, alias, listed), '' ORDER BY tokid)
     FROM ts_token_type(cfgparser), LATERAL (
       SELECT string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno)
       FROM pg_ts_config_map WHERE mapcfg = c.oid AND maptokentype = tokid) dictionaries (listed)
     WHERE listed IS NOT NULL))
  FROM pg_ts_config c JOIN own ON own.oid = cfgnamespace JOIN pg_ts_parser p ON p.oid = cfgparser
  WHERE c.oid NOT IN (SELECT objid FROM borrowed)
UNION ALL
  SELECT 3, 'type', quoted, CASE typtype
    WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', quoted, (
      SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = typ.oid))
    WHEN 'r' THEN format('CREATE TYPE %s AS RANGE (%s)', quoted, (
      SELECT concat_ws(', ', 'SUBTYPE = ' || format_type(rngsubtype, NULL),
        'COLLATION = ' || NULLIF(NULLIF(rngcollation, 0), sub.typcollation)::regcollation,
        CASE WHEN NOT opcdefault THEN format('SUBTYPE_OPCLASS = %s.%I', opcnamespace::regnamespace, opcname) END,
        'SUBTYPE_DIFF = ' || NULLIF(rngsubdiff::oid, 0)::regproc,
        'MULTIRANGE_TYPE_NAME = ' || format_type((to_jsonb(r) ->> 'rngmultitypid')::oid, NULL))
      FROM pg_range r JOIN pg_type sub ON sub.oid = rngsubtype JOIN pg_opclass o ON o.oid = rngsubopc WHERE rngtypid = typ.oid)) END
  FROM typ WHERE typtype IN ('e', 'r')
UNION ALL
  SELECT 3, 'type', quoted, format('CREATE TYPE %s AS (%s)', quoted, definitions)
  FROM rel LEFT JOIN col ON attrelid = rel.oid WHERE relkind = 'c'
UNION ALL
  SELECT 3, 'domain', quoted, concat_ws(' ',
    'CREATE DOMAIN', quoted, 'AS', format_type(typbasetype, typtypmod),
    'COLLATE ' || NULLIF(typcollation, (SELECT t.typcollation FROM pg_type t WHERE t.oid = typ.typbasetype))::regcollation,
    'DEFAULT ' || pg_get_expr(typdefaultbin, 0),
    CASE WHEN typnotnull THEN 'NOT NULL' END,
    (SELECT string_agg(format('CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)), ' ' ORDER BY conname)
     FROM pg_constraint WHERE contypid = typ.oid AND contype = 'c'))
  FROM typ WHERE typtype = 'd'
UNION ALL
  SELECT 4, 'sequence', quoted, format('CREATE SEQUENCE %s AS %s %s', quoted, format_type(seqtypid, NULL), options)
  FROM counter WHERE deptype IS DISTINCT FROM 'i'
UNION ALL
  SELECT 5, CASE prokind WHEN 'p' THEN 'procedure' ELSE 'function' END, p.oid::regprocedure::text, pg_get_functiondef(p.oid)
  FROM pg_proc p JOIN own ON own.oid = pronamespace WHERE prokind <> 'a' AND p.oid NOT IN (SELECT objid FROM borrowed)
UNION ALL
  SELECT 6, 'table', label, sql FROM made WHERE NOT relispartition
UNION ALL
  SELECT 7, 'partition', quoted,
         format('%s; ALTER TABLE %s ATTACH PARTITION %s %s', sql, inhparent::regclass, quoted, pg_get_expr(relpartbound, made.oid))
  FROM made JOIN pg_inherits ON inhrelid = made.oid WHERE relispartition
UNION ALL
  SELECT CASE contype WHEN 'f' THEN 10 ELSE 8 - below END, CASE contype WHEN 'f' THEN 'foreign key' ELSE 'constraint' END,
         format('%I ON %s', conname, quoted),
         format('ALTER TABLE %s ADD CONSTRAINT %I %s', quoted, conname, pg_get_constraintdef(k.oid))
  FROM made JOIN depth USING (oid) JOIN pg_constraint k ON conrelid = made.oid
  WHERE contype IN ('p', 'u', 'x')
     OR ((contype IN ('f', 'c') OR (contype = 'n' AND NOT convalidated)) AND conparentid = 0 AND (conislocal OR NOT relispartition))
UNION ALL
  SELECT 9 - below, 'index', quoted, regexp_replace(pg_get_indexdef(rel.oid), ' ON ONLY ', ' ON ')
  FROM rel JOIN pg_index ON indexrelid = rel.oid JOIN depth ON depth.oid = indrelid
  WHERE indisvalid AND rel.oid NOT IN (SELECT conindid FROM pg_constraint WHERE contype IN ('p', 'u', 'x'))
UNION ALL
  SELECT 11, 'owner of', quoted, format('ALTER SEQUENCE %s OWNED BY %s.%I', quoted, refobjid::regclass, attname)
  FROM counter JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid WHERE deptype = 'a'
UNION ALL
  SELECT 11, 'parent', format('%s of %s', inhseqno, quoted), format('ALTER TABLE %s INHERIT %s', quoted, inhparent::regclass)
  FROM made JOIN pg_inherits ON inhrelid = made.oid WHERE NOT relispartition
UNION ALL
  SELECT 12, kind, quoted, concat_ws(' ',
    'CREATE', upper(kind), quoted, 'WITH (' || array_to_string(reloptions, ', ') || ')',
    E'AS\n' || rtrim(pg_get_viewdef(oid), ';'), CASE WHEN NOT relispopulated THEN 'WITH NO DATA' END)
  FROM rel, LATERAL (SELECT CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' END) named (kind)
  WHERE kind IS NOT NULL
UNION ALL
  SELECT 12.1, 'options of', quoted, format('ALTER TABLE ONLY %s %s', quoted, string_agg(change, ', ' ORDER BY change))
  FROM rel, LATERAL (
    SELECT format('ALTER %I %s', attname, setting)
    FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum,
    unnest(ARRAY[
      'SET STATISTICS ' || NULLIF(attstattarget, -1),
      -- Options that start with pg_ are the server's own, and differ in every copy.
      (SELECT 'SET (' || string_agg(entry, ', ' ORDER BY place) || ')'
       FROM unnest(attoptions) WITH ORDINALITY options (entry, place) WHERE left(entry, 3) <> 'pg_'),
      'SET STORAGE ' || CASE NULLIF(attstorage, typstorage)
        WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
      'SET COMPRESSION ' || CASE to_jsonb(a) ->> 'attcompression' WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
      CASE relkind WHEN 'v' THEN 'SET DEFAULT ' || pg_get_expr(adbin, adrelid) END]) setting
    WHERE attrelid = rel.oid AND attnum > 0 AND NOT attisdropped AND setting IS NOT NULL
    UNION ALL
    SELECT 'REPLICA IDENTITY ' || CASE relreplident WHEN 'f' THEN 'FULL' ELSE 'NOTHING' END
    WHERE relkind IN ('r', 'p') AND relreplident IN ('f', 'n')
    UNION ALL
    SELECT format('%s %I', words, i.relname) FROM pg_index JOIN pg_class i ON i.oid = indexrelid,
      LATERAL (VALUES (indisreplident, 'REPLICA IDENTITY USING INDEX'), (indisclustered, 'CLUSTER ON')) used (is_so, words)
    WHERE indrelid = rel.oid AND is_so
    UNION ALL
    SELECT 'OF ' || format_type(rel.reloftype, NULL) WHERE rel.reloftype <> 0
  ) changes (change)
  WHERE relkind IN ('r', 'p', 'v', 'm') GROUP BY quoted
UNION ALL
  SELECT 12.1, 'options of', quoted, format('ALTER SEQUENCE %s SET UNLOGGED', quoted) FROM counter WHERE relpersistence = 'u'
UNION ALL
  SELECT 12.1, 'options of', quoted, string_agg(change, '; ' ORDER BY change)
  FROM rel JOIN pg_index ON indexrelid = rel.oid AND indisvalid JOIN depth ON depth.oid = indrelid, LATERAL (
    SELECT format('ALTER INDEX %s ALTER %s SET STATISTICS %s', quoted, attnum, attstattarget)
    FROM pg_attribute WHERE attrelid = rel.oid AND attstattarget >= 0
    UNION ALL
    -- The definition of a key leaves out its index's options.
    SELECT format('ALTER INDEX %s SET (%s)', quoted, array_to_string(reloptions, ', '))
    FROM pg_constraint WHERE conindid = rel.oid AND contype IN ('p', 'u') AND reloptions IS NOT NULL AND relkind = 'i'
  ) changes (change)
  GROUP BY quoted
UNION ALL
  SELECT 12.1, 'statistics', named, concat(pg_get_statisticsobjdef(s.oid),
         '; ALTER STATISTICS ' || named || ' SET STATISTICS ' || NULLIF(stxstattarget, -1))
  FROM pg_statistic_ext s JOIN rel ON rel.oid = stxrelid AND relkind <> 'f',
       format('%s.%I', stxnamespace::regnamespace, stxname) named
UNION ALL
  SELECT 13, 'trigger', format('%I ON %s', tgname, quoted), concat(pg_get_triggerdef(t.oid),
    CASE WHEN tgenabled <> 'O' THEN format('; ALTER TABLE %s %s TRIGGER %I', quoted, words, tgname) END)
  FROM rel JOIN pg_trigger t ON tgrelid = rel.oid JOIN firing ON code = tgenabled::text
  WHERE NOT tgisinternal AND tgparentid = 0 AND (relkind <> 'f' OR relispartition)
UNION ALL
  SELECT 13.1 + below, 'state of trigger', format('%I ON %s', t.tgname, quoted), format('ALTER TABLE %s %s TRIGGER %I', quoted, words, t.tgname)
  FROM rel JOIN depth USING (oid) JOIN pg_trigger t ON tgrelid = rel.oid JOIN pg_trigger parent ON parent.oid = t.tgparentid
  JOIN firing ON code = t.tgenabled::text
  WHERE t.tgenabled <> parent.tgenabled AND t.tgname !~ '^RI_ConstraintTrigger'
UNION ALL
  SELECT 13, 'rule', format('%I ON %s', rulename, quoted), concat(pg_get_ruledef(r.oid),
    CASE WHEN ev_enabled <> 'O' THEN format(' ALTER TABLE %s %s RULE %I', quoted, words, rulename) END)
  FROM rel JOIN pg_rewrite r ON ev_class = rel.oid JOIN firing ON code = ev_enabled::text WHERE rulename <> '_RETURN'
UNION ALL
  SELECT 14, 'policy', format('%I ON %s', policyname, quoted), concat_ws(' ',
    format('CREATE POLICY %I ON %s AS %s FOR %s TO', policyname, quoted, permissive, cmd),
    (SELECT string_agg(quote_ident(role), ', ') FROM unnest(roles) role),
    'USING (' || qual || ')', 'WITH CHECK (' || with_check || ')')
  FROM rel JOIN pg_policies ON schemaname = nspname AND tablename = relname
UNION ALL
  SELECT 14, 'row security of', quoted, format('ALTER TABLE %s %s', quoted, concat_ws(', ',
    CASE WHEN relrowsecurity THEN 'ENABLE ROW LEVEL SECURITY' END, CASE WHEN relforcerowsecurity THEN 'FORCE ROW LEVEL SECURITY' END))
  FROM rel WHERE relrowsecurity OR relforcerowsecurity
UNION ALL
  SELECT 15, 'comment on', place, format('COMMENT ON %s IS %L', place, description)
  FROM pg_description, pg_identify_object(classoid, objoid, objsubid) it, LATERAL (SELECT CASE
    WHEN it.type ~ '^(table|view|materialized view|composite type) column$' THEN 'COLUMN ' || identity
    WHEN it.type = 'table constraint' THEN 'CONSTRAINT ' || identity
    WHEN it.type = 'domain constraint' THEN (
      SELECT format('CONSTRAINT %I ON DOMAIN %s', conname, contypid::regtype) FROM pg_constraint WHERE oid = objoid)
    WHEN it.type = 'statistics object' THEN 'STATISTICS ' || identity
    WHEN it.type IN ('table', 'view', 'materialized view', 'index', 'sequence', 'type', 'schema', 'function', 'procedure', 'trigger',
                     'event trigger', 'rule', 'policy', 'collation', 'text search dictionary', 'text search configuration')
      THEN upper(it.type) || ' ' || identity END) named (place)
  -- What a new database already has is numbered below 16384.
  WHERE (objoid >= 16384 OR (objoid = 2200 AND description <> 'standard public schema')) AND place IS NOT NULL
    AND classoid <> 'pg_largeobject'::regclass AND objoid NOT IN (SELECT objid FROM borrowed)
    AND objoid NOT IN (SELECT objid FROM pg_depend WHERE deptype IN ('a', 'i') AND refobjid IN (SELECT objid FROM borrowed)
                                                     AND refclassid = 'pg_class'::regclass)
UNION ALL
  SELECT 16, 'event trigger', quote_ident(evtname), concat(
    format('CREATE EVENT TRIGGER %I ON %I', evtname, evtevent),
    ' WHEN TAG IN (' || (SELECT string_agg(quote_literal(tag), ', ') FROM unnest(evttags) tag) || ')',
    format(' EXECUTE FUNCTION %s', evtfoid::regprocedure),
    CASE WHEN evtenabled <> 'O' THEN format('; ALTER EVENT TRIGGER %I %s', evtname, words) END)
  FROM pg_event_trigger JOIN firing ON code = evtenabled::text WHERE oid NOT IN (SELECT objid FROM borrowed)
UNION ALL
  SELECT 17, 'database setting', setting, value FROM pg_database d, to_jsonb(d) field, LATERAL (
    VALUES ('encoding', pg_encoding_to_char(encoding)::text),
           ('collation', COALESCE(field ->> 'datlocale', field ->> 'daticulocale', datcollate::text))
    UNION ALL
    SELECT split_part(pair, '=', 1), substr(pair, strpos(pair, '=') + 1)
    FROM pg_db_role_setting, unnest(setconfig) pair WHERE setdatabase = d.oid AND setrole = 0
  ) settings (setting, value)
  WHERE datname = current_database()
)
SELECT makes, name, sql FROM statement ORDER BY rank, makes, name
