-- Settles some uploads that nobody has touched for an hour. One that no version has is deleted, whole or not.
with idle as materialized (
    select digest from uploads u
    where touched_at < now() - interval '1h'
        and not exists (select from files where digest = u.digest and stored_at >= now() - interval '1h')
    limit 10000
    for update skip locked
), used as materialized (
    select digest from idle
    where exists (table idle) and digest in (select file ->> 'digest' from versions, jsonb_array_elements(files) file)
), unused as materialized (
    table idle except table used limit 16
), whole as (
    -- An apply that is about to use the file renews `stored_at`, and that is checked again under the row's lock.
    delete from files where digest in (table unused) and stored_at < now() - interval '1h' returning digest
), gone as (
    table whole union all select digest from unused where not exists (select from files where digest = unused.digest)
), chunks as (
    delete from file_chunks where digest = any(array(table gone))
)
delete from uploads where digest = any(array(table used union all table gone))
