-- Describes the table $1.$2, as the publication $3 sends it, as of one moment.
-- Columns that only some versions have are read through to_jsonb.
WITH RECURSIVE root AS (
	SELECT c.* FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE n.nspname = $1 AND c.relname = $2
), tree AS (
	SELECT oid FROM root
	UNION ALL
	SELECT i.inhrelid FROM tree JOIN pg_inherits i ON i.inhparent = tree.oid
	JOIN pg_class c ON c.oid = i.inhrelid AND c.relispartition
), columns AS (
	SELECT a.*, a.xmin AS version FROM root JOIN pg_attribute a ON a.attrelid = root.oid
	WHERE a.attnum > 0 AND NOT a.attisdropped
), types AS (
	SELECT atttypid AS oid FROM columns
	UNION
	SELECT inner_type FROM types JOIN pg_type t USING (oid), LATERAL (
		VALUES (t.typbasetype), (t.typelem)
		UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
	) within (inner_type) WHERE inner_type <> 0
)
SELECT json_build_object(
	'readable', has_schema_privilege(root.relnamespace, 'USAGE'),
	'owned', pg_has_role(root.relowner, 'USAGE'),
	'primaryKey', EXISTS (SELECT FROM pg_index WHERE indrelid = root.oid AND indisprimary AND indimmediate),
	'rowSecurity', row_security_active(root.oid),
	'moneyScale', scale(1::money::numeric),
	'relations', (SELECT json_agg(json_build_object(
		'oid', c.oid::int8,
		'name', json_build_object('schema', n.nspname, 'table', c.relname),
		'kind', c.relkind,
		'logged', c.relpersistence = 'p',
		'file', c.relfilenode::int8,
		'rows', greatest(c.reltuples, 0)::int8,
		'untouched', CASE WHEN c.oid <> root.oid AND c.relfilenode = c.oid THEN pg_relation_size(c.oid) = 0 END,
		'identity', c.relreplident,
		'deferrable', NOT i.indimmediate,
		'key', (SELECT json_agg(a.attname ORDER BY k.place)
			FROM unnest(i.indkey::int2[]) WITH ORDINALITY k (attnum, place)
			JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = k.attnum
			WHERE k.place <= i.indnkeyatts)
		) ORDER BY c.oid <> root.oid, c.oid)
		FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace
		LEFT JOIN pg_index i ON i.indrelid = c.oid AND i.indisvalid
			AND CASE c.relreplident WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END),
	'columns', (SELECT json_agg(json_build_object(
		'number', attnum,
		'name', attname,
		'type', atttypid::int8,
		'modifier', atttypmod,
		'generated', attgenerated <> '',
		'readable', has_column_privilege(root.oid, attnum, 'SELECT'),
		'version', version::text
		) ORDER BY attnum) FROM columns),
	'types', (SELECT json_object_agg(t.oid, json_build_object(
		'base', t.typbasetype::int8,
		'element', CASE WHEN t.typoutput = 'array_out'::regproc THEN t.typelem::int8 END,
		'delimiter', t.typdelim,
		'output', (SELECT proname FROM pg_proc WHERE oid = t.typoutput),
		'fields', (SELECT string_agg(attnum || ':' || atttypid, ' ' ORDER BY attnum)
			FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0),
		'labels', (SELECT json_object_agg(e.oid, e.enumlabel) FROM pg_enum e WHERE e.enumtypid = t.oid)
		)) FROM types JOIN pg_type t USING (oid)),
	'published', (SELECT json_build_object(
		'columns', to_jsonb(t) -> 'attnames',
		'filter', to_jsonb(t) -> 'rowfilter',
		'named', r.oid IS NOT NULL,
		'version', concat(p.oid, ' ', p.xmin, ' ', r.oid))
		FROM pg_publication p JOIN pg_publication_tables t USING (pubname)
		LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = root.oid
		WHERE p.pubname = $3 AND t.schemaname = $1 AND t.tablename = $2 LIMIT 1),
	'ancestors', (SELECT json_agg(relid::oid::int8) FROM pg_partition_ancestors(root.oid) WHERE relid <> root.oid)
) FROM root
