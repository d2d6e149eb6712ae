//! The `smtp` connection: its settings, and a session with its server.
//!
//! Masters send alerts through it, at least once. The `mail` plugin sends at most once. So each has
//! its own rules for what follows the login.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use lettre::Message;
use lettre::message::Mailbox;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, Certificate, TlsParameters};
use lettre::transport::smtp::commands::Mail;
use lettre::transport::smtp::extension::{ClientId, Extension, MailBodyParameter, MailParameter};
use schemars::JsonSchema;
use serde::Deserialize;

/// A mail server, and whom to write to.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Smtp {
    host: String,
    /// The default is 587, 465 or 25, as `tls` says.
    port: Option<u16>,
    /// The default is `starttls`.
    #[serde(default)]
    tls: Tls,
    /// A PEM file with more CA certificates, on the masters for alerts and on the workers for tasks.
    ca_file: Option<String>,
    user: Option<String>,
    password: Option<String>,
    /// Such as `Remora <remora@example.com>`.
    from: String,
    /// Who gets alerts, and the mail of a task that names no recipient.
    to: Option<Vec<String>>,
    /// The name to greet the server with. The default is the sender's full host name, or its address.
    hello_name: Option<String>,
    /// How many of a log's last lines an alert has. The default is 10.
    pub log_lines: Option<u32>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Tls {
    #[default]
    Starttls,
    Implicit,
    None,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot read the `ca_file` {0}: {1}")]
    CaFile(String, std::io::Error),
    #[error(transparent)]
    Server(#[from] Error),
}

impl Smtp {
    pub fn check(&self) -> Result<(), String> {
        if self.host.trim().is_empty() || self.port == Some(0) {
            return Err("`host` and `port` name no server".to_owned());
        }
        if self.user.is_some() != self.password.is_some() {
            return Err("give a login in full, or none".to_owned());
        }
        if self.hello_name.as_deref().is_some_and(|name| !is_host_name(name)) {
            return Err("`hello_name` is not a host name".to_owned());
        }
        if self.to.as_ref().is_some_and(Vec::is_empty) {
            return Err("`to` is empty".to_owned());
        }
        self.sender().and(self.recipients()).map(drop)
    }

    pub fn sender(&self) -> Result<Mailbox, String> {
        mailbox("from", &self.from)
    }

    pub fn recipients(&self) -> Result<Vec<Mailbox>, String> {
        self.to.iter().flatten().map(|to| mailbox("to", to)).collect()
    }

    /// The server's host and port.
    pub fn address(&self) -> (&str, u16) {
        let usual = match self.tls {
            Tls::Starttls => 587,
            Tls::Implicit => 465,
            Tls::None => 25,
        };
        (&self.host, self.port.unwrap_or(usual))
    }

    /// Connects and logs in. The caller bounds the time that this may take.
    pub async fn connect(&self) -> Result<AsyncSmtpConnection, ConnectError> {
        let (server, hello) = (self.address(), self.hello().await);
        let implicit = matches!(self.tls, Tls::Implicit).then(|| self.tls()).transpose()?;
        let mut session =
            AsyncSmtpConnection::connect_tokio1(server, None, &hello, implicit, None).await?;
        if matches!(self.tls, Tls::Starttls) {
            session.starttls(self.tls()?, &hello).await?;
        }
        if let Some((user, password)) = self.user.clone().zip(self.password.clone()) {
            session.auth(DEFAULT_MECHANISMS, &Credentials::new(user, password)).await?;
        }
        Ok(session)
    }

    fn tls(&self) -> Result<TlsParameters, ConnectError> {
        let mut tls = TlsParameters::builder(self.host.clone());
        if let Some(file) = &self.ca_file {
            let pem = std::fs::read(file).map_err(|it| ConnectError::CaFile(file.clone(), it))?;
            tls = tls.add_root_certificate(Certificate::from_pem(&pem)?);
        }
        Ok(tls.build()?)
    }

    /// RFC 5321 asks for a full domain name, or else the client's own address. Strict servers
    /// refuse a bare host name, and an address that is not the client's.
    async fn hello(&self) -> ClientId {
        let own = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let is_full = is_host_name(&own) && own.contains('.') && !own.starts_with("localhost");
        if let Some(name) = self.hello_name.clone().or(is_full.then_some(own)) {
            return ClientId::Domain(name);
        }
        let servers = tokio::net::lookup_host(self.address()).await;
        match servers.into_iter().flatten().find_map(own_address_towards) {
            Some(IpAddr::V4(address)) => ClientId::Ipv4(address),
            Some(IpAddr::V6(address)) => ClientId::Ipv6(address),
            None => ClientId::default(),
        }
    }
}

/// One address, with or without a name. `key` is the setting that has it.
pub fn mailbox(key: &str, text: &str) -> Result<Mailbox, String> {
    let mailbox = text.trim().parse().ok().filter(|_| !text.trim().contains(char::is_control));
    mailbox.ok_or_else(|| format!("{text:?} in `{key}` is not a mail address"))
}

/// The command that starts to send a message, whose formatted `text` this is.
pub fn mail_from(session: &AsyncSmtpConnection, message: &Message, text: &[u8]) -> Mail {
    let envelope = message.envelope();
    // A blind copy's address is in the envelope alone.
    let is_ascii = text.is_ascii() && envelope.to().iter().all(|to| to.to_string().is_ascii());
    let options = [
        (Extension::SmtpUtfEight, MailParameter::SmtpUtfEight),
        (Extension::EightBitMime, MailParameter::Body(MailBodyParameter::EightBitMime)),
    ];
    let options = options.into_iter().filter_map(|(extension, option)| {
        (!is_ascii && session.server_info().supports_feature(extension)).then_some(option)
    });
    Mail::new(envelope.from().cloned(), options.collect())
}

/// Connecting a UDP socket sends nothing, and has the kernel choose the route.
fn own_address_towards(server: SocketAddr) -> Option<IpAddr> {
    let any: IpAddr = match server {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect(server).and_then(|()| socket.local_addr()).ok().map(|own| own.ip())
}

fn is_host_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
}
