SELECT label, attname, format_type(atttypid, atttypmod),
       COALESCE((SELECT format_type(base.typbasetype, base.typtypmod)
                 FROM base JOIN pg_type t ON t.oid = base.typbasetype
                 WHERE base.oid = atttypid AND t.typtype <> 'd'), format_type(atttypid, atttypmod)),
       attnotnull, pg_get_expr(adbin, adrelid), attgenerated,
       COALESCE(identity.quoted, serial.quoted)
FROM tab
JOIN pg_attribute ON attrelid = tab.oid AND attnum > 0 AND NOT attisdropped
LEFT JOIN pg_attrdef ON adrelid = tab.oid AND adnum = attnum
LEFT JOIN counter identity ON identity.deptype = 'i' AND identity.refobjid = tab.oid AND identity.refobjsubid = attnum
LEFT JOIN counter serial ON pg_get_expr(adbin, adrelid) = format('nextval(%L::regclass)', serial.quoted)
ORDER BY label, attnum
