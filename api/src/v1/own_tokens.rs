//! A person's own tokens. Only the person sees and changes them: one of the tokens would otherwise
//! reach beyond its own rights.

use crate::prelude::*;

pub async fn list_own_tokens(api: Reader, page: Paged) -> Listing<Token> {
    let tokens = api.store.tokens().list(Some(person(&api)?)).await?;
    Ok(Paging::of(page)?.page_of_all(tokens, |token| token.name.clone()))
}

pub async fn create_own_token(api: Reader, Body(request): Body<TokenRequest>) -> Reply<NewToken> {
    person(&api)?;
    let spec = request.checked_for(&api.caller).map_err(Error::invalid)?;
    let token = api.store.tokens().create(&spec, &api.caller.name).await?;
    let token = token.map_err(|error| Error::conflict(error.to_string()))?;
    Ok(Json(NewToken { token, warnings: Vec::new() }))
}

pub async fn revoke_own_token(api: Reader, Path(name): Path<String>) -> Result<NoContent> {
    person(&api)?;
    let owner = &api.caller.name;
    let revoked = api.store.tokens().revoke(&name, Some(owner), owner).await?;
    revoked.map(|()| NoContent).map_err(|error| Error::not_found(error.to_string()))
}

fn person(api: &Authorized) -> Result<i64> {
    api.caller.as_token_maker().map_err(|reason| api.forbidden(reason))
}
