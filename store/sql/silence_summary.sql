select s.id, s.namespace, w.namespace || '/' || w.name as workflow, s.worker, s.starts_at, s.ends_at, s.reason, s.created_by,
    (select count(*) from alerts
    where silence_id = s.id and ($namespaces::text[] is null or alerts.namespace = any($namespaces))) as withheld
from silences s left join workflows w on w.id = s.workflow_id
-- A silence of everything concerns every namespace.
where ($namespaces is null or s.namespace = any($namespaces) or s.namespace is null and s.worker is null)
