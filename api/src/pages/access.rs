//! The pages of tokens, grants and people.

use askama::Template;
use axum::Extension;
use axum::response::{IntoResponse, Response};
use remora_core::access::{GranteeKind, PERSONAL_TOKEN_DAYS, Permission, Rights, Role};
use remora_core::text::Text;

use super::frame::Frame;
use super::lists::query;
use super::sign_in::Fields;
use super::{Page, render, show, to};
use crate::access::Granter;
use crate::prelude::{Page as Items, *};
use crate::v1::{grants, own_tokens, tokens};

#[derive(Template)]
#[template(path = "access/tokens.html")]
struct Tokens {
    frame: Frame,
    page: Items<Token>,
}

/// An admin sees all tokens, and anyone else their own.
pub async fn tokens(api: Reader, frame: Frame) -> Page {
    let paged = query(&frame, &[])?;
    let Json(page) = if frame.may_administer() {
        tokens::list_tokens(Administrator(api.requiring(Permission::Administer)?), paged).await?
    } else if frame.may_make_own_token() {
        own_tokens::list_own_tokens(api, paged).await?
    } else {
        Json(Items { items: Vec::new(), next_cursor: None })
    };
    render(Tokens { frame, page })
}

impl Tokens {
    fn revoke(&self, token: &Token) -> String {
        let path = format!("/tokens/{}/revoke", urlencoding::encode(&token.name));
        token.person.as_ref().map_or(path.clone(), |person| to::filtered(&path, "person", person))
    }
}

/// Not a `FormAction`, since its result is a secret: that is shown once, and is in no address.
#[derive(Template)]
#[template(path = "access/new_token.html")]
struct TokenForm {
    frame: Frame,
    fields: Fields,
    is_own: bool,
    roles: Vec<Role>,
    refusal: Option<Text>,
    made: Option<NewToken>,
}

impl TokenForm {
    /// The token is the person's own, unless an admin asks for one that belongs to nobody.
    fn new(api: &Reader, frame: Frame, fields: Fields) -> Result<Self> {
        let is_own = frame.may_make_own_token() && frame.given("shared").is_none();
        let mut roles = Vec::from(Role::OF_PEOPLE);
        if is_own {
            roles.retain(|role| Some(*role) <= api.caller.rights.highest());
        } else {
            api.requiring(Permission::Administer)?;
            roles.push(Role::Worker);
        }
        Ok(Self { frame, fields, is_own, roles, refusal: None, made: None })
    }

    fn value(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", |value| value.trim())
    }

    async fn create(&self, api: Reader) -> Result<NewToken> {
        let role = self.roles.iter().find(|role| show::word(role) == self.value("role"));
        let role = *role.ok_or_else(|| Error::invalid("choose a role"))?;
        let namespaces =
            self.value("namespaces").split([',', ' ', '，']).filter(|it| !it.is_empty());
        let request = Body(TokenRequest {
            namespaces: namespaces.map(str::to_owned).collect(),
            expires_in: Some(self.value("expires_in").to_owned()).filter(|it| !it.is_empty()),
            ..TokenRequest::unconfined(self.value("name").to_owned(), role)
        });
        let Json(made) = match self.is_own {
            true => own_tokens::create_own_token(api, request).await?,
            false => {
                let api = Administrator(api.requiring(Permission::Administer)?);
                tokens::create_token(api, request).await?
            }
        };
        Ok(made)
    }
}

pub async fn token_form(api: Reader, frame: Frame) -> Page {
    let fields = Fields::from([("expires_in".to_owned(), format!("{PERSONAL_TOKEN_DAYS}d"))]);
    render(TokenForm::new(&api, frame, fields)?)
}

pub async fn make_token(
    api: Reader,
    frame: Frame,
    Extension(fields): Extension<Fields>,
) -> Result<Response> {
    let form = TokenForm::new(&api, frame, fields)?;
    Ok(match form.create(api).await {
        Ok(made) => render(TokenForm { made: Some(made), ..form }).into_response(),
        Err(Error { status, failure }) => {
            (status, render(TokenForm { refusal: Some(failure.message), ..form })).into_response()
        }
    })
}

#[derive(Template)]
#[template(path = "access/grants.html")]
struct Grants {
    frame: Frame,
    page: Items<Grant>,
    /// With a person or a group to test: their roles, and the warnings.
    tested: Option<(Rights, Vec<String>)>,
}

pub async fn grants(api: Granter, frame: Frame) -> Page {
    let test = GrantTest { person: frame.given("person"), group: frame.given("group") };
    if test.person.is_none() && test.group.is_none() {
        let Json(page) = grants::list_grants(api, query(&frame, &["namespace"])?).await?;
        return render(Grants { frame, page, tested: None });
    }
    let Json(TestedGrants { roles, grants, warnings }) =
        grants::test_grants(api, Query(test)).await?;
    let page = Items { items: grants, next_cursor: None };
    render(Grants { frame, page, tested: Some((roles, warnings)) })
}

impl Grants {
    /// The address of a grant's form, if the visitor may change the grant.
    fn form(&self, grant: &Grant, action: &str) -> Option<String> {
        let place = match &grant.namespace {
            Some(namespace) => ("namespace", namespace.as_str()),
            None => self.frame.may_administer().then_some(("everywhere", "on"))?,
        };
        let (kind, role) = (show::word(&grant.kind), show::word(&grant.role));
        let key = [("kind", &*kind), ("name", &*grant.name), place, ("role", &*role)];
        Some(format!("/grants/{action}?{}", serde_urlencoded::to_string(key).ok()?))
    }
}

#[derive(Template)]
#[template(path = "access/people.html")]
struct People {
    frame: Frame,
    page: Items<PersonSummary>,
}

pub async fn people(api: Administrator, frame: Frame) -> Page {
    let Json(page) = grants::list_people(api, query(&frame, &[])?).await?;
    render(People { frame, page })
}
