//! Webhooks and mail over TLS.

use std::net::SocketAddr;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

use super::FLAKY;
use crate::access::tls::issue;
use crate::days::inbox::Inbox;
use crate::harness::{Cluster, free_address, until};

/// Serves TLS in front of a plain server, at once or after SMTP's `STARTTLS`.
fn in_front_of(
    runtime: &Runtime,
    tls: &TlsAcceptor,
    plain: SocketAddr,
    starttls: bool,
) -> SocketAddr {
    let (address, tls) = (free_address(), tls.clone());
    let listener = runtime.block_on(TcpListener::bind(address)).unwrap();
    let relay = move |client: TcpStream, tls: TlsAcceptor| async move {
        let mut client = BufReader::new(client);
        let mut server = BufReader::new(TcpStream::connect(plain).await?);
        if starttls {
            server.read_line(&mut String::new()).await?;
            for reply in ["220 ready\r\n", "250-hello\r\n250 STARTTLS\r\n"] {
                client.write_all(reply.as_bytes()).await?;
                client.read_line(&mut String::new()).await?;
            }
            client.write_all(b"220 go ahead\r\n").await?;
        }
        copy_bidirectional(&mut tls.accept(client).await?, &mut server).await
    };
    runtime.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, tls.clone()));
        }
    });
    address
}

#[test]
fn alerts_go_over_tls_and_only_to_a_server_that_is_trusted() {
    let (cluster, inbox, runtime) = (Cluster::new(), Inbox::start(), Runtime::new().unwrap());
    let _master = cluster.master(0);
    ["ours", "theirs"].into_iter().for_each(|name| issue(&cluster, name));
    let chain = vec![CertificateDer::from_pem_file(cluster.path("ours.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(cluster.path("ours.key")).unwrap();
    #[expect(deprecated, reason = "it is the provider that Remora uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = TlsAcceptor::from(Arc::new(config.with_single_cert(chain, key).unwrap()));

    let mail = |server: SocketAddr, tls: &str| {
        json!({
            "host": server.ip(), "port": server.port(), "tls": tls, "user": "remora", "password": "hunter2",
            "from": "remora@example.com", "to": [format!("{tls}@example.com")],
        })
    };
    let [web, implicit, starttls] = [(inbox.http, false), (inbox.smtp, false), (inbox.smtp, true)]
        .map(|(plain, starttls)| in_front_of(&runtime, &tls, plain, starttls));
    let connections = [
        ("web", "webhook", json!({"url": format!("https://{web}/hook")})),
        ("implicit", "smtp", mail(implicit, "implicit")),
        ("starttls", "smtp", mail(starttls, "starttls")),
    ];
    let apply = |name: &str, r#type: &str, mut with: Value, authority: &str| {
        with["ca_file"] = json!(cluster.path(authority));
        cluster.apply(
            name,
            &format!("{{kind: connection, name: {name}, type: {type}, with: {with}}}"),
        );
    };
    let refusal = |name: &str| {
        let tested = cluster.remora(&["alerts", "test", name]);
        assert_eq!(tested.code, Some(1), "{name}: {}", tested.stdout);
        tested.stdout
    };
    for (name, r#type, with) in connections {
        apply(name, r#type, with.clone(), "theirs-ca.pem");
        assert!(refusal(name).contains("certificate"), "{}", refusal(name));
        apply(name, r#type, with, "ours-ca.pem");
    }
    // A server that offers no STARTTLS gets neither the password nor the mail.
    apply("plain", "smtp", mail(inbox.smtp, "starttls"), "ours-ca.pem");
    assert!(refusal("plain").contains("STARTTLS"), "{}", refusal("plain"));
    assert!(inbox.posts().is_empty() && inbox.mails().is_empty());

    cluster.start("job", &format!("alerts: [web, implicit, starttls]\n{FLAKY}"));
    assert_eq!(inbox.post("failed")["task"], "t");
    for to in ["<implicit@", "<starttls@"] {
        let has_all =
            |mail: &String| [to, "AUTH PLAIN", "job, run 1"].iter().all(|it| mail.contains(it));
        until(to, || inbox.mails().iter().any(has_all));
    }
}
