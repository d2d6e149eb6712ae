//! A port that a master serves on.

use std::net::{Ipv4Addr, SocketAddr};

use axum::Router;
use axum::serve::Listener;
use reqwest::Url;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::connection;
use crate::failure::{Result, cannot};
use crate::{cli, tls};

/// An address, and how to speak there. It is checked before anything starts.
pub struct Port {
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
}

impl Port {
    pub fn new(flags: cli::Listen) -> Result<Self> {
        let cli::Listen { listen, tls_cert, tls_key, allow_plaintext, .. } = flags;
        let tls =
            tls_cert.zip(tls_key).map(|(cert, key)| tls::acceptor(&cert, &key)).transpose()?;
        if tls.is_none() && !allow_plaintext && !listen.ip().to_canonical().is_loopback() {
            refuse!(
                "on {listen}, tokens and secrets would cross the network unencrypted: \
                 give --tls-cert and --tls-key, or --allow-plaintext"
            );
        }
        Ok(Self { address: listen, tls })
    }

    pub fn any_on_loopback() -> Self {
        Self { address: (Ipv4Addr::LOCALHOST, 0).into(), tls: None }
    }

    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub async fn open(self) -> Result<OpenPort> {
        let Self { address, tls } = self;
        let listener = TcpListener::bind(address).await;
        let listener = listener.map_err(cannot(format_args!("listen on {address}")))?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr()?).parse()?;
        Ok(OpenPort { url, listener, tls })
    }
}

pub struct OpenPort {
    pub url: Url,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl OpenPort {
    /// Returns once it is stopping, and its connections have ended.
    pub async fn serve(self, router: Router, stopping: CancellationToken) {
        let (Self { mut listener, tls, .. }, mut connections) = (self, JoinSet::new());
        loop {
            tokio::select! {
                // axum's way to accept waits out errors, such as too many open files.
                (stream, _) = Listener::accept(&mut listener) => {
                    connections.spawn(connection::serve(stream, tls.clone(), router.clone(), stopping.clone()));
                }
                Some(_) = connections.join_next() => {}
                () = stopping.cancelled() => break,
            }
        }
        drop(listener);
        while connections.join_next().await.is_some() {}
    }
}
