//! `remora grant`, `remora people` and `remora whoami`.

use remora_api_types::{GrantKey, GrantQuery, GrantRole, GrantTest, Me, TestedGrants, operations};
use remora_core::access::Role;
use remora_core::word;

use super::keeper::{BY, Keeper, warn_of};
use crate::cli::{self, GrantAction, PeopleAction};
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::show;
use crate::show::tables::{GRANTS, PEOPLE};

pub async fn grant(args: cli::OnMasterOrDatabase<GrantAction>) -> Result<()> {
    let (keeper, json) = (Keeper::open(args.database_url, &args.common).await?, args.common.json);
    match args.action {
        GrantAction::Set { role, grant } => {
            let (key, role) = (GrantKey::from(grant), role.for_people().map_err(Failure::Refused)?);
            let (to, namespace) = key.checked().map_err(Failure::Refused)?;
            let granted = match keeper {
                Keeper::Database(store) => store.grants().set(&to, namespace, role, BY).await?,
                Keeper::Master(client) => {
                    client.send(operations::set_grant(&key, &GrantRole { role })).await?
                }
            };
            warn_of(&granted.warnings);
            let place = namespace.map_or("everywhere".to_owned(), |it| format!("in {it}"));
            let was = |old: Role| format!(", in place of {}", word(&old));
            let was = granted.previous.filter(|old| *old != role).map(was).unwrap_or_default();
            show::data(json, &granted, |_| {
                format!("{to} has the role {} {place}{was}", word(&role))
            });
        }
        GrantAction::List { namespace } => {
            let grants = match keeper {
                Keeper::Database(store) => {
                    store.grants().list(namespace.as_ref().map(std::slice::from_ref)).await?
                }
                Keeper::Master(client) => {
                    let query = GrantQuery { namespace, ..GrantQuery::default() };
                    client.list(operations::list_grants(&query), None).await?
                }
            };
            show::data(json, &grants, |grants| GRANTS.describe(grants));
        }
        GrantAction::Test { person, group } => {
            let test = GrantTest { person, group };
            let tested = match keeper {
                Keeper::Database(store) => store.grants().test(&test, None).await?,
                Keeper::Master(client) => client.send(operations::test_grants(&test)).await?,
            };
            warn_of(&tested.warnings);
            show::data(json, &tested, |TestedGrants { roles, grants, .. }| {
                format!("{roles}\n\n{}", GRANTS.describe(grants))
            });
        }
        GrantAction::Delete(grant) => {
            let key = GrantKey::from(grant);
            let (to, namespace) = key.checked().map_err(Failure::Refused)?;
            match keeper {
                Keeper::Database(store) => {
                    store.grants().delete(&to, namespace, BY).await?.map_err(Failure::Refused)?
                }
                Keeper::Master(client) => client.send(operations::delete_grant(&key)).await?,
            }
            eprintln!("the grant to {to} is deleted");
        }
    }
    Ok(())
}

pub async fn people(cli::ShowOr { action, common }: cli::ShowOr<PeopleAction>) -> Result<()> {
    let Some(PeopleAction::Remove { name }) = action else {
        return common.list(operations::list_people(), None, PEOPLE).await;
    };
    Client::to(&common.target)?.send(operations::remove_person(&name)).await?;
    eprintln!("{name} is removed, and can sign in again for as long as the provider knows them");
    Ok(())
}

pub async fn whoami(common: cli::Common) -> Result<()> {
    let describe = |Me { person, groups, token, roles }: &Me| {
        let groups = (!groups.is_empty()).then(|| groups.join(", "));
        let facts = [("person", person), ("groups", &groups), ("token", token)];
        let lines = facts.iter().filter_map(|(name, it)| Some(format!("{name}: {}", it.as_ref()?)));
        show::join(lines.chain([format!("roles: {roles}")]), "\n")
    };
    common.send(operations::get_me(), describe).await
}
