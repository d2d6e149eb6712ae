-- Takes the turn, for $lease, of up to $limit connections that have an alert due.
with due as (
    select namespace, connection from alerts a
    where due_at <= now() and not exists (
        select from alert_turns t where (t.namespace, t.connection) = (a.namespace, a.connection) and busy_until > now()
    )
    group by namespace, connection order by min(due_at) limit $limit
)
insert into alert_turns as old (namespace, connection, busy_until)
-- In one order, so that two masters cannot deadlock.
select namespace, connection, now() + $lease from due order by namespace, connection
on conflict (namespace, connection) do update set busy_until = excluded.busy_until where old.busy_until <= now()
returning json_build_object('namespace', namespace, 'connection', connection, 'pace', pace, 'now', now())
