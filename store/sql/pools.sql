-- Slot use follows from the rows of tasks and attempts, so no crash can leak a slot.
select namespace, name, slots, array(
    select json_build_object('run', run_id, 'task', task)
    from (
        select run_id, name as task, since from tasks where pool = pools.namespace || '/' || pools.name
        union all
        -- An attempt that its task no longer waits for, and that may still be working.
        select run_id, task, null from attempts a
        where pool = pools.namespace || '/' || pools.name and not exists (
            select from tasks where run_id = a.run_id and name = a.task
                and pool is not null and (facts -> 'attempts')::integer = a.number
            offset 0
        )
    ) holders
    order by since nulls first
) as holders, array(
    select distinct facts ->> 'host_name' from attempts
    where pool = pools.namespace || '/' || pools.name and process = 'fencing'
) as unconfirmed_on
from pools
where ($namespaces::text[] is null or namespace = any($namespaces)) and ($names::text[] is null or namespace || '/' || name = any($names))
    -- A deleted pool goes on limiting the runs that a retry has brought back.
    and (not is_deleted or $names is not null or exists (select from tasks where pool = pools.namespace || '/' || pools.name))
order by namespace, name
