-- The columns of `AlertConnection`.
select namespace, connection as name, bool_or(is_clusters) as has_cluster_alerts, count(id) as unsent,
    (array_agg(error order by id desc) filter (where id is not null))[1] as fault
from (
    select namespace, connection, kind = 'cluster', null::bigint, null from alert_routes
    union all
    select namespace, subscription ->> 'connection', false, null, null
    from workflows w join versions v on (v.workflow_id, v.version) = (w.id, w.version), jsonb_array_elements(v.alerts) subscription
    where state <> 'archived'
    union all
    select namespace, connection, false, id, error from alerts where delivery in ('failing', 'given_up')
) uses (namespace, connection, is_clusters, id, error)
group by namespace, connection order by namespace, connection
