//! `remora token`, through a master or straight on the database, and `remora sign-in`.

use remora_api_types::{NewToken, OfPerson, operations};
use remora_core::access::{TokenRequest, namespace_warnings};

use super::keeper::{BY, Keeper, warn_of};
use crate::cli::{self, TokenAction};
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::show;
use crate::show::tables::TOKENS;

pub async fn token(args: cli::OnMasterOrDatabase<TokenAction>) -> Result<()> {
    let cli::OnMasterOrDatabase { action, database_url, common } = args;
    let (TokenAction::Create { mine, .. }
    | TokenAction::List { mine }
    | TokenAction::Revoke { mine, .. }) = action;
    // Only a master knows who is asking.
    let keeper = Keeper::open(database_url.filter(|_| !mine), &common).await?;
    match action {
        TokenAction::Create { name, role, namespaces, labels, expires_in, .. } => {
            let mut request = TokenRequest { expires_in, ..TokenRequest::unconfined(name, role) };
            match <[_; 1]>::try_from(namespaces) {
                Ok([only]) => request.namespace = Some(only),
                Err(others) => request.namespaces.extend(others),
            }
            for (name, value) in labels {
                request.serves.labels.entry(name).or_default().insert(value);
            }
            let spec = request.clone().checked().map_err(Failure::Refused)?;
            let created = match keeper {
                Keeper::Database(store) => {
                    let in_use = store.workflows().namespaces().await?;
                    let warnings = namespace_warnings(spec.named_namespaces(), &in_use);
                    NewToken { token: store.tokens().create(&spec, BY).await??, warnings }
                }
                Keeper::Master(client) => {
                    let create =
                        if mine { operations::create_own_token } else { operations::create_token };
                    client.send(create(&request)).await?
                }
            };
            warn_of(&created.warnings);
            show::data(common.json, &created, |created| created.token.clone());
        }
        TokenAction::List { .. } => {
            let list = if mine { operations::list_own_tokens } else { operations::list_tokens };
            let tokens = match keeper {
                Keeper::Database(store) => store.tokens().list(None).await?,
                Keeper::Master(client) => client.list(list(), None).await?,
            };
            show::data(common.json, &tokens, |tokens| TOKENS.describe(tokens));
        }
        TokenAction::Revoke { name, person, .. } => {
            match keeper {
                Keeper::Database(store) => {
                    store.tokens().revoke(&name, person.as_deref(), BY).await??
                }
                Keeper::Master(client) if mine => {
                    client.send(operations::revoke_own_token(&name)).await?
                }
                Keeper::Master(client) => {
                    client.send(operations::revoke_token(&name, &OfPerson { person })).await?
                }
            }
            eprintln!("token {name} is revoked");
        }
    }
    Ok(())
}

pub async fn sign_in(common: cli::Common) -> Result<()> {
    let url = Client::to(&common.target)?.sign_in_link().await?.to_string();
    show::data(common.json, &serde_json::json!({"url": url}), |_| url.clone());
    Ok(())
}
