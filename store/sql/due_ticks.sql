-- Runs after the workflows are locked, so that it counts the runs which their last holder made.
-- $SHORTEST_OUTAGE is how long the lease clock may stand still before that is an outage.
-- Runs that a take-over made late would have ended by now, so a tick queues behind them, whatever `overlap` says.
select w.id, w.version,
    case when v.schedule ->> 'overlap' in ('allow', 'queue') then v.schedule
        when exists (
            select from runs where workflow_id = w.id and trigger = 'schedule' and ended_at is null
                and overlap = 'queue' and scheduled_at <= w.scheduled_since
        ) then v.schedule || jsonb_build_object('overlap', 'queue')
        else v.schedule end as schedule,
    v.alerts, w.next_tick as cursor, w.undecided_tick, now(),
    greatest(w.scheduled_since, (
        select case when now() - ticked_at > $SHORTEST_OUTAGE then now() else since end from lease_clock
    )) as missed_before,
    (select count(*) from runs where workflow_id = w.id and trigger = 'schedule' and ended_at is null)
        as live_runs
from workflows w join versions v on v.workflow_id = w.id and v.version = w.version
where w.id = any($workflows) and w.next_tick <= now() and w.state = 'enabled'
