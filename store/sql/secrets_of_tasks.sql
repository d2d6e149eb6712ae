-- The secrets that have the $names, or that $REFERENCES finds in the settings of the $connections.
select namespace, name, encode(sealed, 'hex') as sealed from secrets
where namespace = any($namespaces) and name = any($names::text[] || array(
    select jsonb_path_query(settings, $REFERENCES::text::jsonpath, silent => true) #>> '{}'
    from connections where namespace = any($namespaces) and name = any($connections)
))
