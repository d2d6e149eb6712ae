-- Inserts the attempts `new`, and binds the connections that each `uses` to its run's variables, as `recorded` leaves them.
insert into attempts (
    run_id, key, facts, task, number, open, host, process, holder, watcher, can_be_handed_over, route, wake_at, pool,
    connection, connections
)
select run_id, key, facts, task, number, open, host, process, holder, watcher, can_be_handed_over, route, wake_at, pool,
    (select settings from connections where namespace = uses ->> 'namespace' and name = uses ->> 'own'),
    case when uses is not null then (
        select coalesce(jsonb_agg(bound_connection(c, coalesce(
            (select vars from recorded where id = new.run_id), (select vars from runs where id = new.run_id)
        ))), '[]')
        from connections c
        where c.namespace = uses ->> 'namespace' and c.name = any(array(select jsonb_array_elements_text(uses -> 'all')))
    ) end
from new
