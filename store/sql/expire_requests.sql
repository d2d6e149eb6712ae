-- Deletes up to $limit each of the idempotency keys, the sign-ins, the providers' sessions and the password tries that have run out.
with requests as (
    delete from requests where id = any(array(select id from requests where at < now() - interval '24h' limit $limit))
    returning 1
), sign_ins as (
    delete from sign_ins where hash = any(array(select hash from sign_ins where expires_at < now() limit $limit))
    returning 1
), sessions as (
    delete from provider_sessions where id = any(array(select id from unused_provider_sessions limit $limit))
    returning 1
), tries as (
    delete from password_tries where account = any(array(select account from password_tries where next_at < now() - interval '24h' limit $limit))
    returning 1
)
table requests union all table sign_ins union all table sessions union all table tries
