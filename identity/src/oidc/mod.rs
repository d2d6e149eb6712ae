//! OpenID Connect: the code flow with PKCE, as a client that has a secret.

mod claims;
mod discovered;
mod http;
mod seal;

use std::time::{Duration, SystemTime};

pub use claims::ClaimNames;
use discovered::{Discovered, Expected, Tokens};
pub use openidconnect::IssuerUrl;
use openidconnect::core::CoreAuthenticationFlow;
use openidconnect::{
    CsrfToken, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RefreshToken, Scope,
};
use reqwest::Url;
use rustls::pki_types::CertificateDer;
use seal::Seal;
use serde::{Deserialize, Serialize};

use crate::{Account, Error, Result};

/// How long a person may take at the provider.
pub const FLOW_LIFETIME: Duration = Duration::from_secs(15 * 60);
/// Asked for by default where the provider lists them. Others refuse a scope that they do not know.
const OPTIONAL_SCOPES: [&str; 2] = ["groups", "offline_access"];
/// Servers refuse a longer address, and a token with many groups can be longer.
const LONGEST_HINT_BYTES: usize = 4000;

pub struct Settings {
    pub issuer: IssuerUrl,
    pub client_id: String,
    pub client_secret: String,
    /// Empty for the default ones.
    pub scopes: Vec<String>,
    pub claims: ClaimNames,
    /// Empty for the system's.
    pub authorities: Vec<CertificateDer<'static>>,
    /// Where the provider sends a browser with its code.
    pub callback: Url,
    /// Where the provider sends a browser that has signed out.
    pub after_sign_out: Url,
}

/// Reads an issuer's address. It is kept as written, since the provider's must be the very same.
pub fn issuer(text: &str) -> std::result::Result<IssuerUrl, String> {
    let text = text.trim().trim_end_matches("/.well-known/openid-configuration");
    let issuer = IssuerUrl::new(text.to_owned()).ok().filter(|it| http::is_private(it.url()));
    issuer.ok_or("write it as https://HOST/PATH; http:// is only for loopback".to_owned())
}

pub struct Provider {
    settings: Settings,
    flows: Seal,
    sessions: Seal,
}

/// A sign-in that has been begun. The browser keeps it, sealed, so no other browser can finish it.
#[derive(Serialize, Deserialize)]
pub struct Flow {
    state: String,
    nonce: Nonce,
    verifier: PkceCodeVerifier,
    expires_at: SystemTime,
    /// The page that the person wanted.
    pub next: String,
}

pub struct Begun {
    /// Where the browser goes.
    pub url: Url,
    /// Comes back with the code.
    pub state: String,
    /// For [`Provider::flow`].
    pub sealed_flow: String,
}

/// What it takes to ask about a person again, and to sign them out. It is stored sealed.
#[derive(Serialize, Deserialize)]
struct Session {
    subject: String,
    refresh_token: Option<RefreshToken>,
    id_token: Option<String>,
}

impl Session {
    /// A token that the provider has not replaced stays in use.
    fn renewed(self, tokens: &Tokens) -> Self {
        let id_token = tokens.extra_fields().id_token().map(ToString::to_string);
        Self {
            subject: self.subject,
            refresh_token: tokens.refresh_token().cloned().or(self.refresh_token),
            id_token: id_token.or(self.id_token),
        }
    }
}

pub struct SignedIn {
    pub account: Account,
    pub session: String,
    /// Whether the provider gave a refresh token, without which it cannot be asked again.
    pub is_renewable: bool,
}

pub struct Rechecked {
    pub account: Result<Account>,
    /// Replaces the stored session even if `account` is an error, since its token may be used up.
    pub session: Option<String>,
}

impl Provider {
    pub fn new(settings: Settings) -> Self {
        let [flows, sessions] =
            ["flow", "session"].map(|it| Seal::new(&settings.client_secret, it));
        Self { settings, flows, sessions }
    }

    pub fn issuer(&self) -> &str {
        &self.settings.issuer
    }

    pub fn host(&self) -> &str {
        self.settings.issuer.url().host_str().unwrap_or_default()
    }

    pub async fn begin(&self, next: &str) -> Result<Begun> {
        let provider = Discovered::fetch(&self.settings).await?;
        let mut scopes = self.settings.scopes.clone();
        if scopes.is_empty() {
            let mut listed = provider.metadata.scopes_supported().cloned().unwrap_or_default();
            listed.retain(|scope| OPTIONAL_SCOPES.contains(&scope.as_str()));
            scopes.extend(["profile", "email"].map(String::from));
            scopes.extend(listed.into_iter().map(String::from));
        }
        // The library adds it.
        scopes.retain(|scope| scope != "openid");
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state, nonce) = provider
            .client
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                CsrfToken::new_random,
                Nonce::new_random,
            )
            .add_scopes(scopes.into_iter().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        let (state, expires_at) = (state.into_secret(), SystemTime::now() + FLOW_LIFETIME);
        let flow =
            Flow { state: state.clone(), nonce, verifier, expires_at, next: next.to_owned() };
        Ok(Begun { url, state, sealed_flow: self.flows.close(&flow) })
    }

    /// Opens a browser's flow, if it is the one that `state` answers and has not run out.
    pub fn flow(&self, sealed: &str, state: &str) -> Option<Flow> {
        let flow: Flow = self.flows.open(sealed)?;
        (flow.state == state && SystemTime::now() < flow.expires_at).then_some(flow)
    }

    pub async fn finish(&self, flow: Flow, code: &str) -> Result<SignedIn> {
        let provider = Discovered::fetch(&self.settings).await?;
        let tokens = provider.exchange_code(code, flow.verifier).await?;
        let account = provider.account(&tokens, Expected::Nonce(&flow.nonce)).await?;
        let subject = account.subject.clone();
        let session = Session { subject, refresh_token: None, id_token: None }.renewed(&tokens);
        let is_renewable = session.refresh_token.is_some();
        Ok(SignedIn { account, session: self.sessions.close(&session), is_renewable })
    }

    /// Asks whether the person is still there, and for their groups. Only one caller at a time may ask
    /// about a session: a provider takes the second use of a refresh token for a theft.
    pub async fn recheck(&self, sealed: &str) -> Rechecked {
        let refreshing = async {
            let Some(session) = self.sessions.open::<Session>(sealed) else {
                // A master that has been given a wrong secret must sign nobody out.
                self.ping().await?;
                return Err(Error::Refused("the client's secret has changed".to_owned()));
            };
            let no_token = || Error::Refused("the provider gave no refresh token".to_owned());
            let token = session.refresh_token.as_ref().ok_or_else(no_token)?;
            let provider = Discovered::fetch(&self.settings).await?;
            let tokens = provider.refresh(token).await?;
            let account = provider.account(&tokens, Expected::Subject(&session.subject)).await;
            Ok(Rechecked { account, session: Some(self.sessions.close(&session.renewed(&tokens))) })
        };
        refreshing.await.unwrap_or_else(|error| Rechecked { account: Err(error), session: None })
    }

    /// Returns where a browser signs out of the provider too, if the provider has such a page.
    /// With `revokes`, it also gives the refresh token back.
    pub async fn sign_out(&self, sealed: &str, revokes: bool) -> Result<Option<Url>> {
        let provider = Discovered::fetch(&self.settings).await?;
        let session = self.sessions.open::<Session>(sealed);
        let (refresh_token, id_token) = session.map(|it| (it.refresh_token, it.id_token)).unzip();
        if let (Some(token), true) = (refresh_token.flatten(), revokes) {
            provider.try_to_revoke(token).await;
        }
        let endpoint = provider.metadata.additional_metadata().end_session_endpoint.as_ref();
        let endpoint = endpoint.map(|it| it.url().clone()).filter(http::is_private);
        Ok(endpoint.map(|mut url| {
            let hint = id_token.flatten().filter(|token| token.len() <= LONGEST_HINT_BYTES);
            url.query_pairs_mut()
                .append_pair("client_id", &self.settings.client_id)
                .append_pair("post_logout_redirect_uri", self.settings.after_sign_out.as_str())
                .extend_pairs(hint.map(|token| ("id_token_hint", token)));
            url
        }))
    }

    /// Tries what can be tried with no person: discovery, the keys, and the client's ID and secret.
    pub async fn ping(&self) -> Result<()> {
        let provider = Discovered::fetch(&self.settings).await?;
        // A provider checks the client before the code, so this is refused for one or for the other.
        let verifier = PkceCodeChallenge::new_random_sha256().1;
        match provider.exchange_code("remora-doctor", verifier).await {
            Ok(_) | Err(Error::Refused(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
