select b.id, w.namespace || '/' || w.name as workflow, b.first as from, b.last as to, b.max_active, b.created_by, b.created_at,
    b.cancelled_by, (select id from cascades where backfill = b.id) as cascade, b.only_tasks,
    (select coalesce(json_object_agg(state, count), '{}')
    from (select state, count(*) from runs where backfill = b.id group by state) counts) as runs
from backfills b join workflows w on w.id = b.workflow_id
where b.id <= $last_id and ($namespaces::text[] is null or w.namespace = any($namespaces))
order by b.id desc limit $limit
