//! The address at which people reach the pages, which a master cannot learn from its own socket.

use std::fmt;
use std::str::FromStr;

use reqwest::Url;

/// Leaves room for the rest of a chat message, of which some services take only 2,048 bytes.
const LENGTH_LIMIT: usize = 200;

/// The value of `--public-url`. It is shown with no slash at its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicUrl {
    origin: String,
    path: String,
}

impl PublicUrl {
    /// Such as `https://example.com:8443`.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The path under which a proxy serves the pages, such as `/remora`. It is empty at the root.
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn is_https(&self) -> bool {
        self.origin.starts_with("https:")
    }

    /// The whole address of one of the master's own paths, such as `/runs/7`.
    pub fn link(&self, path: &str) -> String {
        format!("{self}{path}")
    }
}

impl fmt::Display for PublicUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin, self.path)
    }
}

impl FromStr for PublicUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(text.trim()).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
        let url = url.ok_or("write it as https://HOST, or as https://HOST/PATH behind a proxy")?;
        let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
        // The path goes into cookies, redirects and HTML, so it holds nothing that they escape.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-._~".contains(c);
        let fault = if !url.username().is_empty() || url.password().is_some() {
            "it is shown to everyone, so it cannot have a user or a password".to_owned()
        } else if url.query().is_some() || url.fragment().is_some() {
            "it cannot have a `?` or a `#`".to_owned()
        } else if path.contains("//") || !path.chars().all(is_plain) {
            "its path may have only letters, digits and `-._~`, between single slashes".to_owned()
        } else if origin.len() + path.len() > LENGTH_LIMIT {
            format!("it is longer than {LENGTH_LIMIT} characters")
        } else {
            return Ok(Self { origin, path: path.to_owned() });
        };
        Err(fault)
    }
}

#[test]
fn a_public_url_is_an_origin_and_a_plain_path() {
    let link = |text: &str| text.parse::<PublicUrl>().map(|url| url.link("/runs/7"));
    assert_eq!(link("https://Example.com:443/").unwrap(), "https://example.com/runs/7");
    assert_eq!(link("http://[::1]:81/a/b/").unwrap(), "http://[::1]:81/a/b/runs/7");
    for bad in ["a.com", "ftp://a", "http://u:p@a", "http://a?b", "http://a//b", "http://a/b;c"] {
        assert!(link(bad).is_err(), "{bad}");
    }
}
