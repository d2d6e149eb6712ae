-- The attempt, if $sender.incarnation is its host or its watcher, and registered with this token, which is in force.
with senders_attempt as (
    select a.open, a.host = w.id as is_host
    from workers w join tokens_in_force t on t.id = w.token_id, attempts a
    where w.incarnation = $sender.incarnation and t.hash = $token_hash and a.run_id = $attempt.run and a.key = $attempt.key
        and (a.host = w.id or a.facts -> 'watcher' ->> 'incarnation' = w.incarnation)
)
