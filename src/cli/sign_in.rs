//! The flags for signing in: a master's providers, and the command line's contexts.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use remora_identity::{ldap, oidc};
use reqwest::Url;

use super::{Common, values};

#[derive(Args)]
pub struct Login {
    /// The cluster's address, or its masters' separated by commas [default: the context's]
    #[arg(id = "address", value_name = "URL", value_delimiter = ',', value_parser = values::api_url)]
    pub urls: Vec<Url>,
    /// Only print the link, to open it in a browser elsewhere
    #[arg(long)]
    pub no_browser: bool,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Context {
    #[command(subcommand)]
    pub action: Option<ContextAction>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum ContextAction {
    /// List the contexts
    List,
    /// Send commands to this context unless they name another
    Use { name: String },
    /// Sign a context out, and forget it
    Delete { name: String },
}

#[derive(Args)]
#[command(next_help_heading = "Signing in")]
pub struct Providers {
    /// How long a provider's answer holds, and so how long a removed person can stay signed in
    #[arg(long, env = "REMORA_TRUST_PROVIDER_FOR", value_name = "TIME", default_value = "1h", value_parser = values::lease)]
    pub trust_provider_for: Duration,
    #[command(flatten)]
    pub oidc: Oidc,
    #[command(flatten)]
    pub ldap: Ldap,
}

#[derive(Args)]
pub struct Oidc {
    /// Sign people in through this OpenID Connect provider
    #[arg(long, env = "REMORA_OIDC_ISSUER", value_name = "URL", value_parser = oidc::issuer,
        requires_all = ["oidc_client_id", "oidc_client_secret_file", "public_url"])]
    pub oidc_issuer: Option<oidc::IssuerUrl>,
    /// Remora's ID at the provider
    #[arg(long, env = "REMORA_OIDC_CLIENT_ID", value_name = "ID", requires = "oidc_issuer")]
    pub oidc_client_id: Option<String>,
    /// A file with Remora's secret at the provider
    #[arg(
        long,
        env = "REMORA_OIDC_CLIENT_SECRET_FILE",
        value_name = "FILE",
        requires = "oidc_issuer"
    )]
    pub oidc_client_secret_file: Option<PathBuf>,
    /// The scopes to ask for, beside openid [default: profile,email, and groups and offline_access if the provider lists them]
    #[arg(long, env = "REMORA_OIDC_SCOPES", value_name = "SCOPES")]
    pub oidc_scopes: Option<String>,
    /// The claim with a person's name. People must not be able to choose its value
    #[arg(
        long,
        env = "REMORA_OIDC_NAME_CLAIM",
        value_name = "CLAIM",
        default_value = "preferred_username"
    )]
    pub oidc_name_claim: String,
    /// The claim with a person's groups, or a path to it such as realm_access.roles
    #[arg(long, env = "REMORA_OIDC_GROUPS_CLAIM", value_name = "CLAIM", default_value = "groups")]
    pub oidc_groups_claim: String,
    /// The CA certificates, in PEM, to verify the provider with [default: the system's]
    #[arg(long, env = "REMORA_OIDC_CA", value_name = "FILE", requires = "oidc_issuer")]
    pub oidc_ca: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum DirectoryKind {
    Standard,
    ActiveDirectory,
}

#[derive(Args)]
pub struct Ldap {
    /// Check people's passwords with this directory, as ldaps://HOST, or ldap://HOST for StartTLS. Separate replicas by commas
    #[arg(long, env = "REMORA_LDAP_URL", value_name = "URL", value_delimiter = ',', value_parser = ldap::url, requires = "ldap_base_dn")]
    pub ldap_url: Vec<Url>,
    /// Chooses the defaults of the filters and the name's attribute
    #[arg(long, env = "REMORA_LDAP_KIND", value_name = "KIND", default_value = "standard")]
    pub ldap_kind: DirectoryKind,
    /// Where people are searched for, such as dc=example,dc=com
    #[arg(long, env = "REMORA_LDAP_BASE_DN", value_name = "DN", requires = "ldap_url")]
    pub ldap_base_dn: Option<String>,
    /// The account that searches [default: none]
    #[arg(long, env = "REMORA_LDAP_BIND_DN", value_name = "DN", requires_all = ["ldap_url", "ldap_bind_password_file"])]
    pub ldap_bind_dn: Option<String>,
    /// A file with that account's password
    #[arg(
        long,
        env = "REMORA_LDAP_BIND_PASSWORD_FILE",
        value_name = "FILE",
        requires = "ldap_bind_dn"
    )]
    pub ldap_bind_password_file: Option<PathBuf>,
    /// Finds a person, with {name} for what they type
    #[arg(long, env = "REMORA_LDAP_USER_FILTER", value_name = "FILTER", requires = "ldap_url")]
    pub ldap_user_filter: Option<String>,
    /// The attribute with a person's name [default: uid, or sAMAccountName]
    #[arg(
        long,
        env = "REMORA_LDAP_NAME_ATTRIBUTE",
        value_name = "ATTRIBUTE",
        requires = "ldap_url"
    )]
    pub ldap_name_attribute: Option<String>,
    /// Where groups are searched for [default: --ldap-base-dn]
    #[arg(long, env = "REMORA_LDAP_GROUP_BASE_DN", value_name = "DN", requires = "ldap_url")]
    pub ldap_group_base_dn: Option<String>,
    /// Finds a person's groups, with {dn} and {name} for theirs
    #[arg(long, env = "REMORA_LDAP_GROUP_FILTER", value_name = "FILTER", requires = "ldap_url")]
    pub ldap_group_filter: Option<String>,
    /// The CA certificates, in PEM, to verify the directory with [default: the system's]
    #[arg(long, env = "REMORA_LDAP_CA", value_name = "FILE", requires = "ldap_url")]
    pub ldap_ca: Option<PathBuf>,
}
