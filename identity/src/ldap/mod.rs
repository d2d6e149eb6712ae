//! LDAP and Active Directory, always over TLS. An account of Remora's own finds a person and their
//! groups, and a bind as the person checks their password.

mod schema;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use ldap3::{LdapConnAsync, LdapConnSettings, Scope, SearchEntry, SearchOptions, SearchResult};
use reqwest::Url;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};
pub use schema::{Kind, Schema};
use tokio::task::JoinSet;

use crate::{Account, Error, Result, TIMEOUT, unavailable};

/// Result codes, from RFC 4511.
const SIZE_LIMIT_EXCEEDED: u32 = 4;
const CONSTRAINT_VIOLATION: u32 = 19;
const INAPPROPRIATE_AUTHENTICATION: u32 = 48;
const INVALID_CREDENTIALS: u32 = 49;
const UNWILLING_TO_PERFORM: u32 = 53;
/// Active Directory returns no more in one search.
const GROUP_LIMIT: i32 = 1000;

pub struct Settings {
    /// Replicas of one directory.
    pub urls: Vec<Url>,
    /// Empty for the system's.
    pub authorities: Vec<CertificateDer<'static>>,
    /// Without one, searches are anonymous.
    pub reader: Option<Reader>,
    pub base_dn: String,
    pub group_base_dn: String,
    pub schema: Schema,
}

pub struct Reader {
    pub dn: String,
    pub password: Password,
}

/// Never empty: a bind with an empty password is anonymous, and succeeds for any name.
pub struct Password(String);

impl Password {
    pub fn new(text: &str) -> Option<Self> {
        // A server that is written in C may end it at a NUL.
        (!text.is_empty() && !text.contains('\0')).then(|| Self(text.to_owned()))
    }
}

pub fn url(text: &str) -> std::result::Result<Url, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|url| {
        matches!(url.scheme(), "ldap" | "ldaps")
            && url.host_str().is_some_and(|host| !host.is_empty())
            && matches!((url.username(), url.password(), url.path()), ("", None, "" | "/"))
    });
    url.ok_or("write ldaps://HOST[:PORT], or ldap://HOST[:PORT] for StartTLS")
}

pub struct Directory {
    settings: Settings,
    /// The server that answered last, which is asked first.
    current: AtomicUsize,
}

/// Somebody whom the directory has, and has not disabled.
pub struct Entry {
    dn: String,
    pub subject: String,
    pub name: String,
}

impl Directory {
    pub fn new(settings: Settings) -> Self {
        Self { settings, current: AtomicUsize::new(0) }
    }

    pub async fn connect(&self) -> Result<Connection<'_>> {
        let (urls, first) = (&self.settings.urls, self.current.load(Ordering::Relaxed));
        let mut troubles = Vec::new();
        for index in (first..urls.len()).chain(0..first) {
            match self.connect_to(&urls[index]).await {
                Ok(connection) => {
                    self.current.store(index, Ordering::Relaxed);
                    return Ok(connection);
                }
                Err(error) => troubles.push(format!("{}: {error}", urls[index])),
            }
        }
        Err(Error::Unavailable(troubles.join("; ")))
    }

    async fn connect_to(&self, url: &Url) -> Result<Connection<'_>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.settings.authorities[..] {
            [] => rustls_native_certs::load_native_certs().certs,
            given => given.to_vec(),
        });
        let provider = CryptoProvider::get_default().expect("`main` has installed one");
        let tls = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| unavailable("cannot set up TLS", &error))?
            .with_root_certificates(roots)
            .with_no_client_auth();
        // The library ignores StartTLS for ldaps://, and fails if a server refuses it.
        let options = LdapConnSettings::new().set_starttls(true).set_config(Arc::new(tls));
        let connecting =
            LdapConnAsync::with_settings(options.set_conn_timeout(TIMEOUT / 2), url.as_str());
        let (driver, ldap) =
            connecting.await.map_err(|error| unavailable("cannot connect", &error))?;
        let mut connection = Connection { settings: &self.settings, ldap, driver: JoinSet::new() };
        connection.driver.spawn(async move { _ = driver.drive().await });
        if let Some(Reader { dn, password }) = &self.settings.reader
            && !connection.bind(dn, password).await?
        {
            return Err(Error::Unavailable(format!("it refuses the password of {dn}")));
        }
        Ok(connection)
    }

    /// Asks whether the person who signed in as `typed` is still there, and for their groups.
    pub async fn recheck(&self, typed: &str, subject: &str) -> Result<Account> {
        let mut connection = self.connect().await?;
        let entry = connection.find(typed).await?.filter(|entry| entry.subject == subject);
        let gone =
            || Error::Refused("the directory has removed or disabled the account".to_owned());
        connection.account(entry.ok_or_else(gone)?).await
    }

    pub fn urls(&self) -> &[Url] {
        &self.settings.urls
    }

    /// Tries one server: its certificate, Remora's own account, and that it can see the base DNs.
    pub async fn ping(&self, url: &Url) -> Result<()> {
        let mut connection = self.connect_to(url).await?;
        for dn in [&self.settings.base_dn, &self.settings.group_base_dn] {
            if connection.search(dn, Scope::Base, "(objectClass=*)", &["1.1"], 1).await?.is_empty()
            {
                return Err(Error::Unavailable(format!("it does not show {dn}")));
            }
        }
        Ok(())
    }
}

pub struct Connection<'a> {
    settings: &'a Settings,
    ldap: ldap3::Ldap,
    /// Dropping it closes the connection.
    driver: JoinSet<()>,
}

impl Connection<'_> {
    pub async fn find(&mut self, typed: &str) -> Result<Option<Entry>> {
        let Settings { base_dn, schema, .. } = self.settings;
        let (filter, attributes) = (schema.users(typed), schema.user_attributes());
        let entries = self.search(base_dn, Scope::Subtree, &filter, &attributes, 1).await?;
        let entry = match &entries[..] {
            [] => return Ok(None),
            [entry] if schema::is_disabled(entry, SystemTime::now()) => return Ok(None),
            [entry] => entry,
            _ => {
                return Err(Error::Refused(
                    "the directory has several people with that name".to_owned(),
                ));
            }
        };
        let name = schema::text(entry, &schema.name_attribute).ok_or_else(|| {
            let attribute = &schema.name_attribute;
            Error::Refused(format!("the directory shows no `{attribute}` for that person"))
        })?;
        Ok(Some(Entry {
            dn: entry.dn.clone(),
            subject: schema::subject(entry),
            name: name.to_owned(),
        }))
    }

    /// `None` if the password is not the person's.
    pub async fn sign_in(mut self, entry: Entry, password: &Password) -> Result<Option<Account>> {
        // The groups come first: after the bind, the connection sees only what the person may.
        let dn = entry.dn.clone();
        let account = self.account(entry).await?;
        Ok(self.bind(&dn, password).await?.then_some(account))
    }

    async fn account(&mut self, Entry { dn, subject, name }: Entry) -> Result<Account> {
        let Settings { group_base_dn, schema, .. } = self.settings;
        let (filter, attribute) = (schema.groups(&dn, &name), schema.group_attribute());
        let groups =
            self.search(group_base_dn, Scope::Subtree, &filter, &[attribute], GROUP_LIMIT).await?;
        if groups.len() > GROUP_LIMIT as usize {
            return Err(Error::Refused(format!(
                "{name} is in over {GROUP_LIMIT} groups: narrow --ldap-group-filter"
            )));
        }
        let groups = groups.iter().filter_map(|group| schema::text(group, attribute));
        Ok(Account { subject, name, groups: groups.map(str::to_owned).collect() })
    }

    async fn bind(&mut self, dn: &str, Password(password): &Password) -> Result<bool> {
        let failed = |error: ldap3::LdapError| unavailable("the bind failed", &error);
        let result =
            self.ldap.with_timeout(TIMEOUT).simple_bind(dn, password).await.map_err(failed)?;
        match result.rc {
            // Servers differ in their code for a locked account, and for one with no password.
            CONSTRAINT_VIOLATION
            | INAPPROPRIATE_AUTHENTICATION
            | INVALID_CREDENTIALS
            | UNWILLING_TO_PERFORM => Ok(false),
            _ => result.success().map(|_| true).map_err(failed),
        }
    }

    /// Returns up to `limit` entries, or one more to show that there are too many. Referrals to other
    /// servers, which Active Directory adds to a search of a whole domain, are not followed.
    async fn search(
        &mut self,
        base: &str,
        scope: Scope,
        filter: &str,
        attributes: &[&str],
        limit: i32,
    ) -> Result<Vec<SearchEntry>> {
        let failed =
            |error: ldap3::LdapError| unavailable(&format!("cannot search {base}"), &error);
        let ldap = self.ldap.with_timeout(TIMEOUT);
        let ldap = ldap.with_search_options(SearchOptions::new().sizelimit(limit + 1));
        let SearchResult(entries, result) =
            ldap.search(base, scope, filter, attributes).await.map_err(failed)?;
        // A list that the server's own limit has cut short must not pass for a whole one.
        if result.rc != SIZE_LIMIT_EXCEEDED || entries.len() <= limit as usize {
            result.success().map_err(failed)?;
        }
        Ok(entries.into_iter().map(SearchEntry::construct).collect())
    }
}
