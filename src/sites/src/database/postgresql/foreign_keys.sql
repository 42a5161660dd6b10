, action (code, words) AS (
  VALUES ('a', 'NO ACTION'), ('r', 'RESTRICT'), ('c', 'CASCADE'), ('n', 'SET NULL'), ('d', 'SET DEFAULT')
)
SELECT tab.label, conname, parent.label, on_update.words, on_delete.words, ours.attname, theirs.attname
FROM tab
JOIN pg_constraint ON conrelid = tab.oid AND contype = 'f' AND conparentid = 0
LEFT JOIN rel parent ON parent.oid = confrelid
JOIN action on_update ON on_update.code = confupdtype::text
JOIN action on_delete ON on_delete.code = confdeltype::text
CROSS JOIN generate_subscripts(conkey, 1) place
JOIN pg_attribute ours ON ours.attrelid = conrelid AND ours.attnum = conkey[place]
JOIN pg_attribute theirs ON theirs.attrelid = confrelid AND theirs.attnum = confkey[place]
ORDER BY tab.label, conname, place
