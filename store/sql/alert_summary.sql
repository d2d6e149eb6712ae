-- The columns of `AlertSummary`, from `a` and, in a left join, `workflows w`.
a.id, a.at, a.namespace, w.namespace || '/' || w.name as workflow, w.owner, a.worker,
a.run_id as run, (select date from runs where id = a.run_id), a.task, a.reason,
a.event, a.connection, coalesce(a.pieces, to_jsonb(a.message)) as message,
a.delivery, a.tries, a.due_at, a.sent_at, a.sent_with, a.silence_id as silence, a.error
