-- Continues `with holder as (...)`, whose one row has a `token_id`, a `person_id` or both. Gives a `CallerRow`, unless the token
-- is no longer in force or the person has lapsed.
select
    case when t.id is not null then json_build_object('name', t.name, 'role', t.role, 'namespaces', t.namespaces) end as token,
    case when p.id is not null then json_build_object(
        'id', p.id, 'name', p.name, 'groups', p.groups, 'grants', array(
            select json_build_array(g.namespace, g.role) from grants g
            where g.kind = 'person' and g.name = p.name or g.kind = 'group' and g.name = any(p.groups)
        )
    ) end as person,
    case when (t.last_used_at > now() - interval '1 minute') is not true then t.id end as token_to_mark
from holder left join tokens_in_force t on t.id = holder.token_id
    left join people p on p.id = coalesce(t.person_id, holder.person_id)
where (holder.token_id is null or t.id is not null) and p.is_lapsed is not true
