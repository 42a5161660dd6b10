-- What pg_dump keeps and a snapshot does not, in words; and whether most databases have it. No account is named.
, object (class, oid) AS (
            SELECT tableoid, oid FROM pg_am
  UNION ALL SELECT tableoid, oid FROM pg_cast
  UNION ALL SELECT tableoid, oid FROM pg_conversion
  UNION ALL SELECT tableoid, oid FROM pg_foreign_data_wrapper
  UNION ALL SELECT tableoid, oid FROM pg_foreign_server
  UNION ALL SELECT tableoid, oid FROM pg_language
  UNION ALL SELECT tableoid, oid FROM pg_opclass
  UNION ALL SELECT tableoid, oid FROM pg_operator
  UNION ALL SELECT tableoid, oid FROM pg_opfamily
  UNION ALL SELECT tableoid, oid FROM pg_proc WHERE prokind = 'a'
  UNION ALL SELECT tableoid, oid FROM pg_publication
  UNION ALL SELECT tableoid, oid FROM pg_transform
  UNION ALL SELECT tableoid, oid FROM pg_ts_parser
  UNION ALL SELECT tableoid, oid FROM pg_ts_template
  UNION ALL SELECT 'pg_class'::regclass, oid FROM rel WHERE relkind = 'f' AND NOT relispartition
  UNION ALL SELECT 'pg_type'::regclass, oid FROM typ WHERE typtype = 'b' AND typcategory <> 'A'
), here AS (
  SELECT oid, datdba FROM pg_database WHERE datname = current_database()
), held (name, owner, is_granted) AS (
  SELECT quoted, relowner, relacl IS NOT NULL OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = rel.oid AND attacl IS NOT NULL)
  FROM rel WHERE relkind IN ('r', 'p', 'v', 'm', 'S')
UNION ALL
  SELECT p.oid::regprocedure::text, proowner, proacl IS NOT NULL
  FROM pg_proc p JOIN own ON own.oid = pronamespace WHERE p.oid NOT IN (SELECT objid FROM borrowed)
UNION ALL
  SELECT quoted, typowner, typacl IS NOT NULL FROM typ
  WHERE typtype IN ('e', 'r', 'd') OR typrelid IN (SELECT oid FROM rel WHERE relkind = 'c')
UNION ALL
  SELECT 'schema ' || quote_ident(nspname), NULLIF(nspowner, CASE nspname WHEN 'public' THEN nspowner END),
         EXISTS (SELECT FROM aclexplode(nspacl) WHERE grantee <> nspowner AND (grantee <> 0 OR nspname <> 'public'))
  FROM pg_namespace WHERE oid IN (SELECT oid FROM own) AND oid NOT IN (SELECT objid FROM borrowed)
), omission (words, is_usual) AS (
  -- What a new database already has is numbered below 16384.
  SELECT format('%s %s is not stored', it.type, identity) COLLATE "C", false FROM object, pg_identify_object(class, oid, 0) it
  WHERE oid >= 16384 AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = class AND objid = object.oid AND deptype IN ('e', 'i'))
UNION ALL
  SELECT format('subscription %I is not stored', subname), false FROM pg_subscription JOIN here ON here.oid = subdbid
UNION ALL
  SELECT DISTINCT format('the user mappings for server %I are not stored', srvname), false FROM pg_user_mappings
UNION ALL
  SELECT 'the content of large objects is not stored', false WHERE EXISTS (SELECT FROM pg_largeobject_metadata)
UNION ALL
  SELECT format('foreign table %s is stored as a plain partition, with its rows', quoted), false
  FROM rel WHERE relkind = 'f' AND relispartition
UNION ALL
  SELECT format('index %s is not stored: it is not valid', quoted), false
  FROM rel JOIN pg_index ON indexrelid = rel.oid WHERE NOT indisvalid
UNION ALL
  SELECT format('the canonical function of type %s is not stored', quoted), false
  FROM typ JOIN pg_range ON rngtypid = typ.oid WHERE rngcanonical::oid <> 0
UNION ALL
  SELECT format('the access method %I of %s is not stored', amname, quoted), false
  FROM rel JOIN pg_am ON pg_am.oid = relam WHERE amtype = 't' AND amname <> 'heap'
UNION ALL
  SELECT DISTINCT format('the security label of %s %s is not stored', objtype, objname), false
  FROM pg_seclabels WHERE objtype NOT IN ('role', 'database', 'tablespace')
UNION ALL
  SELECT format('%s comes back outside its tablespace %I', quoted, spcname), true
  FROM rel JOIN pg_tablespace t ON t.oid = reltablespace
UNION ALL
  SELECT format('the inherited columns of %s come back as its own too, and stay if its parent drops them', quoted), true
  FROM rel WHERE relkind = 'r' AND NOT relispartition
    AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = rel.oid AND attnum > 0 AND NOT attisdropped AND NOT attislocal)
UNION ALL
  SELECT 'default privileges are not stored', true WHERE EXISTS (SELECT FROM pg_default_acl)
UNION ALL
  SELECT format('the %s of these are not stored: %s%s', what, array_to_string((array_agg(name ORDER BY name))[:100], ', '),
                CASE WHEN count(*) > 100 THEN format(', and %s more', count(*) - 100) END), true
  FROM held, here, LATERAL (VALUES ('grants', is_granted), ('owners', owner <> datdba)) lost (what, is_lost)
  WHERE is_lost GROUP BY what
)
SELECT words, is_usual FROM omission ORDER BY words
