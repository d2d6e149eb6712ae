-- The resources of one $kind in $namespaces, or in all. With a $name, only those that have it.
select kind, namespace, name, type, value, slots, set_by, case when set_by is not null then set_at end as set_at,
    (extract(epoch from set_at) * 1000000)::bigint::text as revision,
    exists (select from applied_resources a where (a.namespace, a.kind, a.name) = (r.namespace, r.kind, r.name)) as is_from_file
from (
    select 'connection' as kind, namespace, name, set_by, set_at, type, null::text as value, null::integer as slots from connections
    union all select 'variable', namespace, name, set_by, set_at, null, value, null from variables
    union all select 'secret', namespace, name, set_by, set_at, null, null, null from secrets
    union all select 'pool', namespace, name, set_by, set_at, null, null, slots from pools where not is_deleted
    union all select 'calendar', namespace, name, applied_by, applied_at, null, null, null from calendars
) r
where kind = $kind::text and ($namespaces::text[] is null or namespace = any($namespaces)) and ($name::text is null or name = $name)
order by namespace, name
