//! Managing tokens.

use axum::Extension;
use remora_core::access::namespace_warnings;

use crate::prelude::*;

pub async fn list_tokens(api: Administrator, page: Paged) -> Listing<Token> {
    Ok(Paging::of(page)?.page_of_all(api.store.tokens().list(None).await?, |it| {
        (it.person.clone(), it.name.clone())
    }))
}

pub async fn create_token(api: Administrator, Body(holder): Body<TokenRequest>) -> Reply<NewToken> {
    let holder = holder.checked().map_err(Error::invalid)?;
    let warnings =
        namespace_warnings(holder.named_namespaces(), &api.store.workflows().namespaces().await?);
    let token = api.store.tokens().create(&holder, &api.caller.name).await?;
    let token = token.map_err(|error| Error::conflict(error.to_string()))?;
    Ok(Json(NewToken { token, warnings }))
}

pub async fn revoke_token(
    api: Administrator,
    Path(name): Path<String>,
    Query(OfPerson { person }): Query<OfPerson>,
) -> Result<NoContent> {
    let revoked = api.store.tokens().revoke(&name, person.as_deref(), &api.caller.name).await?;
    revoked.map(|()| NoContent).map_err(|error| Error::not_found(error.to_string()))
}

pub async fn create_sign_in_link(
    api: Reader,
    Extension(credential): Extension<Credential>,
) -> Reply<SignInLink> {
    let code = api.store.sign_ins().create_link(credential.secret()).await?;
    let code = code.ok_or_else(|| Error::unauthorized("the token is revoked"))?;
    Ok(Json(SignInLink { path: format!("/sign-in?code={code}") }))
}
