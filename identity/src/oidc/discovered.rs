//! A provider with its endpoints and keys as they are now.
//!
//! They are fetched for each exchange and never cached. Exchanges are rare, and so a new signing key
//! works at once and a withdrawn one never does.

use openidconnect::core::*;
use openidconnect::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Settings;
use super::http::Http;
use crate::{Account, Error, Result, unavailable};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct MoreMetadata {
    pub end_session_endpoint: Option<EndSessionUrl>,
    pub revocation_endpoint: Option<RevocationUrl>,
}

impl AdditionalProviderMetadata for MoreMetadata {}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct MoreClaims(serde_json::Map<String, Value>);

impl AdditionalClaims for MoreClaims {}

type Metadata = ProviderMetadata<
    MoreMetadata,
    CoreAuthDisplay,
    CoreClientAuthMethod,
    CoreClaimName,
    CoreClaimType,
    CoreGrantType,
    CoreJweContentEncryptionAlgorithm,
    CoreJweKeyManagementAlgorithm,
    CoreJsonWebKey,
    CoreResponseMode,
    CoreResponseType,
    CoreSubjectIdentifierType,
>;

pub type Tokens = StandardTokenResponse<
    IdTokenFields<
        MoreClaims,
        EmptyExtraTokenFields,
        CoreGenderClaim,
        CoreJweContentEncryptionAlgorithm,
        CoreJwsSigningAlgorithm,
    >,
    CoreTokenType,
>;

type TokenError = StandardErrorResponse<CoreErrorResponseType>;

type OwnClient = Client<
    MoreClaims,
    CoreAuthDisplay,
    CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm,
    CoreJsonWebKey,
    CoreAuthPrompt,
    TokenError,
    Tokens,
    CoreTokenIntrospectionResponse,
    CoreRevocableToken,
    CoreRevocationErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
    EndpointMaybeSet,
>;

/// What ties a provider's answer to our question.
#[derive(Clone, Copy)]
pub enum Expected<'a> {
    /// At a sign-in.
    Nonce(&'a Nonce),
    /// At a refresh.
    Subject(&'a str),
}

pub struct Discovered<'a> {
    settings: &'a Settings,
    http: Http,
    pub metadata: Metadata,
    pub client: OwnClient,
}

impl<'a> Discovered<'a> {
    pub async fn fetch(settings: &'a Settings) -> Result<Self> {
        let http = Http::new(settings.issuer.url(), &settings.authorities)
            .map_err(|error| unavailable("cannot set up TLS", &error))?;
        let metadata = Metadata::discover_async(settings.issuer.clone(), &http).await;
        let metadata = metadata.map_err(|error| unavailable("discovery failed", &error))?;
        let no_endpoint = || Error::Unavailable("it has no token endpoint".to_owned());
        let token_endpoint = metadata.token_endpoint().cloned().ok_or_else(no_endpoint)?;
        // The header is the standard's default, which a client has unless it was registered otherwise.
        let methods = metadata.token_endpoint_auth_methods_supported();
        let has_basic =
            methods.is_none_or(|it| it.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let client = Client::from_provider_metadata(
            metadata.clone(),
            ClientId::new(settings.client_id.clone()),
            Some(ClientSecret::new(settings.client_secret.clone())),
        )
        .set_token_uri(token_endpoint)
        .set_auth_type(if has_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
        .set_redirect_uri(RedirectUrl::from_url(settings.callback.clone()));
        Ok(Self { settings, http, metadata, client })
    }

    pub async fn exchange_code(&self, code: &str, verifier: PkceCodeVerifier) -> Result<Tokens> {
        let request = self.client.exchange_code(AuthorizationCode::new(code.to_owned()));
        request.set_pkce_verifier(verifier).request_async(&self.http).await.map_err(token_error)
    }

    pub async fn refresh(&self, token: &RefreshToken) -> Result<Tokens> {
        let request = self.client.exchange_refresh_token(token);
        request.request_async(&self.http).await.map_err(token_error)
    }

    /// Nothing depends on it: Remora has forgotten the token, which is useless without the client's secret.
    pub async fn try_to_revoke(&self, token: RefreshToken) {
        if let Some(endpoint) = &self.metadata.additional_metadata().revocation_endpoint {
            let client = self.client.clone().set_revocation_url(endpoint.clone());
            if let Ok(request) = client.revoke_token(token.into()) {
                _ = request.request_async(&self.http).await;
            }
        }
    }

    /// Verifies the tokens, and reads whom they stand for.
    pub async fn account(&self, tokens: &Tokens, expected: Expected<'_>) -> Result<Account> {
        let mut sources = Vec::new();
        let subject = match (self.id_claims(tokens, expected).await?, expected) {
            (Some(claims), _) => {
                sources.push(serde_json::to_value(&claims).expect("it came from JSON"));
                claims.subject().clone()
            }
            (None, Expected::Subject(subject)) => SubjectIdentifier::new(subject.to_owned()),
            (None, Expected::Nonce(_)) => {
                return Err(Error::Unavailable("it sent no ID token".to_owned()));
            }
        };
        if matches!(expected, Expected::Subject(expected) if expected != subject.as_str()) {
            return Err(Error::Refused("the provider answered about another person".to_owned()));
        }
        let names = &self.settings.claims;
        let request = self.client.user_info(tokens.access_token().clone(), Some(subject.clone()));
        if let (Ok(request), false) = (request, sources.iter().any(|it| names.are_in(it))) {
            let claims: UserInfoClaims<MoreClaims, CoreGenderClaim> = request
                .request_async(&self.http)
                .await
                .map_err(|error| unavailable("its userinfo endpoint failed", &error))?;
            sources.push(serde_json::to_value(claims).expect("it came from JSON"));
        }
        names.account(&subject, &sources)
    }

    async fn id_claims(
        &self,
        tokens: &Tokens,
        expected: Expected<'_>,
    ) -> Result<Option<IdTokenClaims<MoreClaims, CoreGenderClaim>>> {
        let Some(token) = tokens.extra_fields().id_token() else { return Ok(None) };
        let verify = |provider: &Self| {
            let verifier = provider.client.id_token_verifier();
            match expected {
                Expected::Nonce(nonce) => token.claims(&verifier, nonce).cloned(),
                Expected::Subject(_) => {
                    token.claims(&verifier, |_: Option<&Nonce>| Ok(())).cloned()
                }
            }
        };
        let claims = match verify(self) {
            // The provider may have changed its key since this exchange began.
            Err(ClaimsVerificationError::SignatureVerification(_)) => {
                verify(&Self::fetch(self.settings).await?)
            }
            claims => claims,
        };
        claims.map(Some).map_err(|error| unavailable("its ID token is not valid", &error))
    }
}

/// Only `invalid_grant` is about the person. Any other error, such as for a wrong secret, signs nobody out.
fn token_error(error: RequestTokenError<super::http::HttpError, TokenError>) -> Error {
    match error {
        RequestTokenError::ServerResponse(answer) => match answer.error() {
            CoreErrorResponseType::InvalidGrant => {
                Error::Refused(format!("the provider answered {answer}"))
            }
            _ => Error::Unavailable(format!("it answered {answer}")),
        },
        // The cause might quote a token.
        RequestTokenError::Parse(cause, _) => Error::Unavailable(format!(
            "its token endpoint's answer cannot be read, at `{}`",
            cause.path()
        )),
        error => unavailable("its token endpoint failed", &error),
    }
}
