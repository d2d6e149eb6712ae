//! Asks an OpenID Connect provider or an LDAP directory who a person is.
