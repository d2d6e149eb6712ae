-- Lists a sign-in or a refusal. Each name has $VISITS_PER_MINUTE entries of a kind in a minute, of which the last says that more
-- are left out, and keeps its latest $VISITS_KEPT. A refusal that is repeated within a minute is listed once.
with recent as (
    select message from (
        select at, message from audit where kind = $kind and kind <> 'change' and by = $by order by id desc limit $VISITS_PER_MINUTE
    ) latest
    where at > now() - interval '1 minute'
), added as (
    insert into audit (kind, by, message)
    select $kind, $by, $message || case when count(*) = $VISITS_PER_MINUTE - 1 then ' (more in this minute are not listed)' else '' end
    from recent
    having count(*) < $VISITS_PER_MINUTE and ($kind <> 'refusal' or count(*) filter (where message = $message) = 0)
    returning id
)
delete from audit where exists (table added) and id = any(array(
    select id from audit where kind = $kind and kind <> 'change' and by = $by order by id desc offset $VISITS_KEPT - 1
))
