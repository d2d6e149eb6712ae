//! How people and groups are written in a directory: what to search for, and how to read an entry.

use std::time::SystemTime;

use ldap3::{SearchEntry, ldap_escape};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// OpenLDAP, 389 Directory Server and their like.
    Standard,
    ActiveDirectory,
}

pub struct Schema {
    pub kind: Kind,
    /// Has `{name}`, for what the person types.
    pub user_filter: String,
    pub name_attribute: String,
    /// Has `{dn}` or `{name}`.
    pub group_filter: String,
}

/// The first of these that an entry has identifies it for good.
const ID_ATTRIBUTES: [&str; 3] = ["objectGUID", "entryUUID", "nsUniqueId"];
const STATE_ATTRIBUTES: [&str; 4] =
    ["userAccountControl", "accountExpires", "nsAccountLock", "pwdAccountLockedTime"];
/// The bit of `userAccountControl`.
const DISABLED: u64 = 2;
/// Active Directory counts time in steps of 100 ns, from the year 1601.
const SECONDS_FROM_1601_TO_1970: u64 = 11_644_473_600;
/// OpenLDAP's mark of a lock that an admin has set. Any other time is a lock after wrong passwords,
/// with which a stranger must not be able to end somebody's sign-in.
const LOCKED_FOR_GOOD: &str = "000001010000Z";

impl Schema {
    pub fn usual(kind: Kind) -> Self {
        let (user_filter, name_attribute, group_filter) = match kind {
            Kind::Standard => (
                "(&(objectClass=person)(uid={name}))",
                "uid",
                "(|(member={dn})(uniqueMember={dn})(memberUid={name}))",
            ),
            // The rule in the group filter follows groups within groups.
            Kind::ActiveDirectory => (
                "(&(objectCategory=person)(objectClass=user)(|(sAMAccountName={name})(userPrincipalName={name})))",
                "sAMAccountName",
                "(&(objectClass=group)(member:1.2.840.113556.1.4.1941:={dn}))",
            ),
        };
        Self {
            kind,
            user_filter: user_filter.to_owned(),
            name_attribute: name_attribute.to_owned(),
            group_filter: group_filter.to_owned(),
        }
    }

    pub fn check(&self) -> Result<(), String> {
        // Without its placeholder, a filter would give every person the same answer.
        let parses = |filter: String| ldap3::parse_filter(filter).is_ok();
        if self.users("a") == self.users("b") || !parses(self.users("a")) {
            return Err(
                "write --ldap-user-filter as a filter with {name}, such as (uid={name})".to_owned()
            );
        }
        if self.groups("a", "a") == self.groups("b", "b") || !parses(self.groups("a", "a")) {
            return Err(
                "write --ldap-group-filter as a filter with {dn} or {name}, such as (member={dn})"
                    .to_owned(),
            );
        }
        Ok(())
    }

    pub(super) fn users(&self, typed: &str) -> String {
        let name = match typed.split_once('\\') {
            // As in EXAMPLE\ann.
            Some((_, name)) if self.kind == Kind::ActiveDirectory => name,
            _ => typed,
        };
        self.user_filter.replace("{name}", &ldap_escape(name))
    }

    pub(super) fn groups(&self, dn: &str, name: &str) -> String {
        // In one pass, since a name may itself contain a placeholder.
        let parts = self.group_filter.split("{dn}");
        let parts = Vec::from_iter(parts.map(|part| part.replace("{name}", &ldap_escape(name))));
        parts.join(&ldap_escape(dn))
    }

    pub(super) fn user_attributes(&self) -> Vec<&str> {
        [&ID_ATTRIBUTES[..], &STATE_ATTRIBUTES, &[&self.name_attribute]].concat()
    }

    /// In Active Directory, two groups in different folders may have the same `cn`.
    pub(super) fn group_attribute(&self) -> &'static str {
        match self.kind {
            Kind::Standard => "cn",
            Kind::ActiveDirectory => "sAMAccountName",
        }
    }
}

/// A server spells an attribute's name as it likes. Of several values, this is always the same one.
pub(super) fn text<'a>(entry: &'a SearchEntry, attribute: &str) -> Option<&'a str> {
    let (_, values) = entry.attrs.iter().find(|(name, _)| name.eq_ignore_ascii_case(attribute))?;
    values.iter().map(String::as_str).min()
}

pub(super) fn subject(entry: &SearchEntry) -> String {
    let id = ID_ATTRIBUTES.iter().find_map(|attribute| {
        // The library takes bytes for text if they happen to be UTF-8.
        let binary = entry.bin_attrs.iter().find(|(name, _)| name.eq_ignore_ascii_case(attribute));
        let binary = binary.and_then(|(_, values)| values.first()).map(Vec::as_slice);
        binary.or(text(entry, attribute).map(str::as_bytes))
    });
    id.map_or_else(|| entry.dn.to_lowercase(), hex::encode)
}

/// A bind would notice this, but a recheck has no password to bind with.
pub(super) fn is_disabled(entry: &SearchEntry, now: SystemTime) -> bool {
    let number = |attribute| text(entry, attribute).and_then(|it| it.parse::<u64>().ok());
    let now = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let has_expired = |at: u64| at != 0 && at / 10_000_000 <= now + SECONDS_FROM_1601_TO_1970;
    number("userAccountControl").is_some_and(|flags| flags & DISABLED != 0)
        || number("accountExpires").is_some_and(has_expired)
        || text(entry, "nsAccountLock").is_some_and(|it| it.eq_ignore_ascii_case("true"))
        || text(entry, "pwdAccountLockedTime") == Some(LOCKED_FOR_GOOD)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_name_stays_text_in_a_filter() {
        let schema = Schema::usual(Kind::Standard);
        assert_eq!(schema.users("*)(a=\\\0"), r"(&(objectClass=person)(uid=\2a\29\28a=\5c\00))");
        assert_eq!(
            schema.groups(r"cn=Lee\, {name} (x)", "{dn}"),
            r"(|(member=cn=Lee\5c, {name} \28x\29)(uniqueMember=cn=Lee\5c, {name} \28x\29)(memberUid={dn}))"
        );
        let windows = Schema::usual(Kind::ActiveDirectory);
        assert_eq!(windows.users(r"EXAMPLE\ann"), windows.users("ann"));
        assert_eq!([schema.check(), windows.check()], [Ok(()), Ok(())]);
    }

    #[test]
    fn a_filter_must_parse_and_depend_on_the_person() {
        for filter in ["(objectClass=person)", "(uid=%s)", "(uid={name}"] {
            let usual = || Schema::usual(Kind::Standard);
            assert!(Schema { user_filter: filter.into(), ..usual() }.check().is_err(), "{filter}");
            assert!(Schema { group_filter: filter.into(), ..usual() }.check().is_err(), "{filter}");
        }
    }

    #[test]
    fn each_directorys_way_to_disable_an_account_is_known() {
        // 2020-09-13.
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_600_000_000);
        for (attribute, value, expected) in [
            ("userAccountControl", "512", false),
            ("useraccountcontrol", "514", true),
            ("accountExpires", "0", false),
            ("accountExpires", "9223372036854775807", false),
            ("accountExpires", "132444736010000000", false),
            ("accountExpires", "132444735990000000", true),
            ("nsAccountLock", "TRUE", true),
            ("pwdAccountLockedTime", "000001010000Z", true),
            ("pwdAccountLockedTime", "20200913000000Z", false),
        ] {
            let attrs = [(attribute.to_owned(), vec![value.to_owned()])].into();
            let entry = SearchEntry { dn: String::new(), attrs, bin_attrs: [].into() };
            assert_eq!(is_disabled(&entry, now), expected, "{attribute}: {value}");
        }
    }
}
