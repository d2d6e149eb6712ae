//! Certificates and keys.

use std::path::Path;
use std::sync::Arc;

use reqwest::Url;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::failure::{Result, cannot, cannot_at};

/// The contents of a `--tls-ca` file. Whoever names one expects no token to go out in plain text.
pub fn authority(file: Option<&Path>, masters: &[Url]) -> Result<Option<Vec<u8>>> {
    let Some(file) = file else { return Ok(None) };
    if let Some(plain) = masters.iter().find(|url| url.scheme() != "https") {
        refuse!("--tls-ca is set, but {plain} is not encrypted: write it with https://");
    }
    certificates("--tls-ca", file)?;
    Ok(Some(std::fs::read(file)?))
}

pub fn acceptor(cert: &Path, key: &Path) -> Result<TlsAcceptor> {
    let chain = certificates("--tls-cert", cert)?;
    let key = PrivateKeyDer::from_pem_file(key)
        .map_err(cannot_at("read an unencrypted private key from --tls-key", key))?;
    let provider = CryptoProvider::get_default().expect("`main` has installed one");
    let mut config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .map_err(cannot("use --tls-key with --tls-cert (a key is RSA, P-256, P-384 or Ed25519)"))?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

pub fn certificates(flag: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match all.map_err(cannot(format_args!("read {flag} {}", file.display())))? {
        none if none.is_empty() => {
            refuse!("{flag} {} has no certificate in PEM", file.display())
        }
        all => Ok(all),
    }
}
