-- Ranges of ticks that made no run, each with the ticks in it that have got one since. $disabled lists
-- the range that a disabled workflow is still adding to, which is stored only once it is enabled.
select first, last, count, reason, array(
    select scheduled_at from runs
    where workflow_id = $id and trigger = 'schedule' and scheduled_at between first and last
    union
    select scheduled_at from dated_runs
    where workflow_id = $id and date between first::date - 2 and last::date + 2
        and trigger in ('after', 'backfill') and scheduled_at between first and last
) as runs
from (
    select * from (
        select first, last, count, reason from skipped_ticks where workflow_id = $id
        union all
        select * from jsonb_to_recordset($disabled) open (first timestamptz, last timestamptz, count integer, reason text)
    ) ranges
    where first < coalesce($before::timestamptz, 'infinity') order by last desc limit $limit
) latest
