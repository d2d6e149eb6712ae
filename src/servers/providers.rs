//! From a master's flags to the providers that people sign in through. None of them is contacted here.

use std::path::{Path, PathBuf};

use remora_api::{OIDC_CALLBACK, Providers};
use remora_core::sign_in::Trust;
use remora_identity::{ldap, oidc};
use remora_master::PublicUrl;
use rustls::pki_types::CertificateDer;

use crate::failure::{Failure, Result, cannot_at};
use crate::{cli, tls};

impl cli::Providers {
    pub fn open(self, public_url: Option<&PublicUrl>) -> Result<Providers> {
        Ok(Providers {
            oidc: provider(self.oidc, public_url)?,
            ldap: directory(self.ldap)?,
            trust: Trust(self.trust_provider_for),
        })
    }

    /// What a standalone hides from its tasks.
    pub fn secret_files(&self) -> Result<Vec<PathBuf>> {
        let files =
            self.oidc.oidc_client_secret_file.iter().chain(&self.ldap.ldap_bind_password_file);
        Ok(files.map(std::path::absolute).collect::<Result<_, _>>()?)
    }
}

fn provider(flags: cli::Oidc, public_url: Option<&PublicUrl>) -> Result<Option<oidc::Provider>> {
    // The parser demands the others with the issuer.
    let (Some(issuer), Some(client_id), Some(secret_file), Some(public_url)) =
        (flags.oidc_issuer, flags.oidc_client_id, flags.oidc_client_secret_file, public_url)
    else {
        return Ok(None);
    };
    let scopes = flags.oidc_scopes.unwrap_or_default().replace(',', " ");
    Ok(Some(oidc::Provider::new(oidc::Settings {
        issuer,
        client_id,
        client_secret: secret("--oidc-client-secret-file", &secret_file)?,
        scopes: scopes.split_whitespace().map(str::to_owned).collect(),
        claims: oidc::ClaimNames { name: flags.oidc_name_claim, groups: flags.oidc_groups_claim },
        authorities: authorities("--oidc-ca", flags.oidc_ca)?,
        callback: public_url.link(OIDC_CALLBACK).parse()?,
        after_sign_out: public_url.link("/sign-in").parse()?,
    })))
}

fn directory(flags: cli::Ldap) -> Result<Option<ldap::Directory>> {
    let Some(base_dn) = flags.ldap_base_dn else { return Ok(None) };
    let usual = ldap::Schema::usual(match flags.ldap_kind {
        cli::DirectoryKind::Standard => ldap::Kind::Standard,
        cli::DirectoryKind::ActiveDirectory => ldap::Kind::ActiveDirectory,
    });
    let schema = ldap::Schema {
        kind: usual.kind,
        user_filter: flags.ldap_user_filter.unwrap_or(usual.user_filter),
        name_attribute: flags.ldap_name_attribute.unwrap_or(usual.name_attribute),
        group_filter: flags.ldap_group_filter.unwrap_or(usual.group_filter),
    };
    schema.check().map_err(Failure::Refused)?;
    let reader = flags.ldap_bind_dn.zip(flags.ldap_bind_password_file).map(|(dn, file)| {
        let password = ldap::Password::new(&secret("--ldap-bind-password-file", &file)?);
        Result::<_>::Ok(ldap::Reader { dn, password: password.expect("`secret` has checked it") })
    });
    Ok(Some(ldap::Directory::new(ldap::Settings {
        urls: flags.ldap_url,
        authorities: authorities("--ldap-ca", flags.ldap_ca)?,
        reader: reader.transpose()?,
        group_base_dn: flags.ldap_group_base_dn.unwrap_or_else(|| base_dn.clone()),
        base_dn,
        schema,
    })))
}

/// The one line of a file, without what an editor adds.
fn secret(flag: &str, file: &Path) -> Result<String> {
    let text = std::fs::read_to_string(file).map_err(cannot_at(&format!("read {flag}"), file))?;
    let line = text.trim_start_matches('\u{feff}').trim_matches(['\r', '\n']);
    if line.is_empty() || line.contains(char::is_control) {
        refuse!("{flag} {} must hold the secret alone, as one line of UTF-8", file.display());
    }
    Ok(line.to_owned())
}

fn authorities(flag: &str, file: Option<PathBuf>) -> Result<Vec<CertificateDer<'static>>> {
    file.map_or(Ok(Vec::new()), |file| tls::certificates(flag, &file))
}
