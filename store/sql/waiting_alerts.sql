-- The oldest $limit alerts that wait for a connection. Those that a silence covers are withheld, and left out.
with waiting as (
    select a.*, (
        select s.id from silences s
        where not is_reviewed and starts_at <= now() and now() < ends_at
            and (s.namespace is null or s.namespace = a.namespace and a.workflow_id is not null)
            and (s.workflow_id is null or s.workflow_id = a.workflow_id)
            and (s.worker is null or s.worker = a.worker)
            -- Whoever has been told of a problem is told of its end.
            and (a.event <> 'recovered' or coalesce((
                select event = 'recovered' from alerts told
                where told.subject = a.subject and (told.namespace, told.connection) = (a.namespace, a.connection)
                    and sent_at is not null
                order by told.id desc limit 1
            ), true) and not exists (
                -- An incident outlasts the `recovered` of an older run.
                select from incidents i where (i.namespace, i.connection, i.subject) = (a.namespace, a.connection, a.subject)
            ))
        -- The lock makes the end of a silence wait, so that its review sees what is withheld here.
        order by ends_at desc limit 1 for share
    ) as covered_by
    from alerts a where namespace = $turn.namespace and connection = $turn.connection and due_at is not null
    order by id limit $limit
), silenced as (
    update alerts set withheld = 'silenced', silence_id = covered_by, due_at = null, error = null
    from waiting where alerts.id = waiting.id and covered_by is not null
)
