select id, at, kind, by, namespace, run_id as run, task, coalesce(pieces, to_jsonb(message)) as message,
    (select namespace || '/' || name from workflows where id = workflow_id) as workflow
from audit
where id < $before and ($namespaces::text[] is null or namespace = any($namespaces)) and ($by::text is null or by = $by)
    and ($kind::text is null or kind = $kind) and ($with_runs or run_id is null) and ($with_cluster or namespace is not null)
