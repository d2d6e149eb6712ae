-- The grants for the whole cluster and those in $namespaces, each as a `Grant`.
select kind, name, namespace, role, set_by, set_at, holders.names[1:20] as people, cardinality(holders.names) as people_count
from grants g, lateral (
    select array(
        select p.name from people p
        where not p.is_lapsed and (g.kind = 'person' and p.name = g.name or g.kind = 'group' and p.groups @> array[g.name])
        order by p.name
    ) as names offset 0
) holders
where ($namespaces::text[] is null or namespace is null or namespace = any($namespaces))
