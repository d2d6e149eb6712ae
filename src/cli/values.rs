//! Reading the values of flags.

use std::net::{SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::time::Duration;

use chrono::NaiveDate;
use remora_api_types::VersionChoice;
use remora_master::PublicUrl;
use remora_worker::OnShutdown;
use reqwest::Url;
use serde::de::{DeserializeOwned, IntoDeserializer, value};

const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    (duration <= YEAR).then_some(duration).ok_or("it may be a year at most".to_owned())
}

pub fn age(text: &str) -> Result<Duration, String> {
    // humantime takes `3M` for months and `3m` for minutes, and a slip here deletes history.
    let age = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if text.trim_end().ends_with(['m', 'M']) {
        return Err("`m` could be minutes or months: write `min`, or days as in `90d`".to_owned());
    }
    let is_usable = (Duration::from_secs(1)..=100 * YEAR).contains(&age);
    let whole_seconds = Duration::from_secs(age.as_secs());
    is_usable.then_some(whole_seconds).ok_or("it must be from 1s to 100y".to_owned())
}

pub fn date(text: &str) -> Result<NaiveDate, &'static str> {
    // chrono would take `25-12-27` for a day in the year 25.
    let date = text.trim().parse().ok().filter(|_| text.trim().find('-') == Some(4));
    date.ok_or("write a date that exists, as YYYY-MM-DD")
}

pub fn lease(text: &str) -> Result<Duration, String> {
    let lease = duration(text)?;
    (lease >= Duration::from_secs(1)).then_some(lease).ok_or("it must be 1s or more".to_owned())
}

pub fn version(text: &str) -> Result<VersionChoice, &'static str> {
    let number = || text.parse().map_err(|_| "write `latest`, or a version's number");
    if text == "latest" { Ok(VersionChoice::Latest) } else { number().map(VersionChoice::Number) }
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    pair.map(|(key, value)| (key.trim().to_owned(), value.to_owned())).ok_or("write KEY=VALUE")
}

/// A token that was read from a file often has a line end.
pub fn token(text: &str) -> Result<String, &'static str> {
    Ok(text.trim().to_owned())
}

/// A master's address for a worker, whose gRPC cannot go under a path.
pub fn url(text: &str) -> Result<Url, String> {
    match api_url(text)? {
        url if url.path() == "/" => Ok(url),
        _ => Err("a worker cannot reach a master under a path: write a master's address as \
                  https://HOST:PORT or http://HOST:PORT"
            .to_owned()),
    }
}

/// A master's address for the command line, which may have a proxy's path. It is given a slash at
/// its end, so that relative addresses can be joined to it.
pub fn api_url(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let url =
        if text.contains("://") { text.parse() } else { format!("http://{text}").parse::<Url>() };
    let mut url = url.map_err(|error| error.to_string())?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("write a master's address as https://HOST:PORT or http://HOST:PORT".to_owned());
    }
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    Ok(url)
}

pub fn public_url(text: &str) -> Result<PublicUrl, String> {
    let url: PublicUrl = text.parse()?;
    match remora_api::route_that_begins_with(url.path()) {
        Some(route) => Err(format!("its path begins like Remora's own {route}: choose another")),
        None => Ok(url),
    }
}

pub fn listen(text: &str) -> Result<SocketAddr, String> {
    let mut addresses =
        text.to_socket_addrs().map_err(|error| format!("write HOST:PORT ({error})"))?;
    addresses.next().ok_or("the name has no address".to_owned())
}

pub fn word<T: DeserializeOwned>(text: &str) -> Result<T, value::Error> {
    T::deserialize(text.into_deserializer())
}

pub fn worker_name(text: &str) -> Result<String, &'static str> {
    let is_name = text.starts_with(char::is_alphanumeric)
        && text.len() <= 253
        && text.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    let advice = "use letters, digits, `_`, `-` and `.`, and begin with a letter or a digit";
    is_name.then(|| text.to_owned()).ok_or(advice)
}

pub fn on_shutdown(text: &str) -> Result<OnShutdown, &'static str> {
    match text {
        "drain" => Ok(OnShutdown::Drain),
        "detach" => Ok(OnShutdown::Detach),
        _ => Err("write drain or detach"),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SshAddress {
    pub user: String,
    pub host: String,
    pub port: u16,
}

impl FromStr for SshAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = || {
            let (user, address) = text.rsplit_once('@').filter(|(user, _)| !user.is_empty())?;
            let url = Url::parse(&format!("ssh://{address}")).ok();
            let url = url.filter(|url| url.path().is_empty())?;
            let host = url.host_str()?.trim_matches(['[', ']']).to_owned();
            Some(Self { user: user.to_owned(), host, port: url.port().unwrap_or(22) })
        };
        parts().ok_or("write USER@HOST or USER@HOST:PORT, with an IPv6 address in brackets")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ssh_addresses_are_read_as_ssh_reads_them() {
        let read = |text: &str| {
            text.parse().map(|SshAddress { user, host, port }| format!("{user} {host} {port}"))
        };
        assert_eq!(read("etl@node1").unwrap(), "etl node1 22");
        assert_eq!(read("etl@corp@[::1]:2222").unwrap(), "etl@corp ::1 2222");
        for bad in ["node1", "@node1", "etl@", "etl@node1:ssh", "etl@node1/x"] {
            assert!(read(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_master_may_be_named_without_a_scheme() {
        assert_eq!(url(" m1:7700").unwrap().as_str(), "http://m1:7700/");
        assert!(url("postgres://db/remora").is_err());
    }

    #[test]
    fn only_the_command_line_goes_under_a_path() {
        for text in ["https://proxy/a/b", "https://proxy/a/b/"] {
            assert_eq!(api_url(text).unwrap().as_str(), "https://proxy/a/b/");
            assert!(url(text).unwrap_err().contains("under a path"));
        }
    }

    #[test]
    fn a_public_path_cannot_be_mistaken_for_a_route() {
        for path in ["", "/remora", "/api/remora", "/tools/runs", "/runs-of-ours"] {
            assert!(public_url(&format!("https://proxy{path}")).is_ok(), "{path}");
        }
        for path in ["/workflows", "/api", "/hooks/remora"] {
            assert!(public_url(&format!("https://proxy{path}")).is_err(), "{path}");
        }
    }
}
