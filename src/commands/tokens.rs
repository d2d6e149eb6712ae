//! `remora token`, through a master or straight on the database, and `remora sign-in`.

use remora_api_types::{NewToken, Token, operations};
use remora_core::access::{TokenRequest, namespace_warnings};

use remora_store::Store;

use crate::cli::{self, TokenAction};
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::servers::master::{ONE_SHOT_PATIENCE, open_store};
use crate::show;
use crate::show::tables::TOKENS;

/// Who the audit trail names for what is done with no token.
const BY: &str = "(database)";

enum Keeper {
    Database(Store),
    Master(Client),
}

pub async fn token(cli::Token { action, database_url, common }: cli::Token) -> Result<()> {
    let keeper = match database_url {
        Some(url) => Keeper::Database(open_store(&url, ONE_SHOT_PATIENCE).await?),
        None => Keeper::Master(Client::to(&common.target)?),
    };
    match action {
        TokenAction::Create { name, role, namespaces, labels } => {
            let mut request = TokenRequest::unconfined(name, role);
            match <[_; 1]>::try_from(namespaces) {
                Ok([only]) => request.namespace = Some(only),
                Err(others) => request.namespaces.extend(others),
            }
            for (name, value) in labels {
                request.serves.labels.entry(name).or_default().insert(value);
            }
            let created = keeper.create(request).await?;
            created.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
            show::data(common.json, &created, |created| created.token.clone());
        }
        TokenAction::List => {
            show::data(common.json, &keeper.list().await?, |it| TOKENS.describe(it))
        }
        TokenAction::Revoke { name } => {
            keeper.revoke(&name).await?;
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

impl Keeper {
    async fn create(&self, request: TokenRequest) -> Result<NewToken> {
        let spec = request.clone().checked().map_err(Failure::Refused)?;
        match self {
            Self::Database(store) => {
                let warnings = namespace_warnings(
                    spec.named_namespaces(),
                    &store.workflows().namespaces().await?,
                );
                Ok(NewToken { token: store.tokens().create(&spec, BY).await??, warnings })
            }
            Self::Master(client) => client.send(operations::create_token(&request)).await,
        }
    }

    async fn list(&self) -> Result<Vec<Token>> {
        match self {
            Self::Database(store) => Ok(store.tokens().list(None).await?),
            Self::Master(client) => client.list(operations::list_tokens(), None).await,
        }
    }

    async fn revoke(&self, name: &str) -> Result<()> {
        match self {
            Self::Database(store) => Ok(store.tokens().revoke(name, None, BY).await??),
            Self::Master(client) => client.send(operations::revoke_token(name)).await,
        }
    }
}
