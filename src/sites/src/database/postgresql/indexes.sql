SELECT label, c.relname,
       CASE WHEN indisprimary THEN 'primary'
            WHEN indpred IS NOT NULL OR indisexclusion OR amname NOT IN ('btree', 'hash') THEN 'special'
            WHEN indisunique THEN 'unique' ELSE 'plain' END,
       attname, indoption[place] & 1
FROM tab
JOIN pg_index ON indrelid = tab.oid AND indisvalid
JOIN pg_class c ON c.oid = indexrelid
JOIN pg_am ON pg_am.oid = c.relam
CROSS JOIN generate_series(0, indnkeyatts - 1) place
LEFT JOIN pg_attribute ON attrelid = tab.oid AND attnum = indkey[place]
ORDER BY label, c.relname, place
