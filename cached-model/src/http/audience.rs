//! Who may be given a stored response.

use std::sync::Arc;

use http::Extensions;
use http::header::{AUTHORIZATION, COOKIE};
use http::request::Parts;

use crate::key::KeyWriter;

/// Writes a request's scope into a key, or returns false if it has none.
pub(super) type WriteScope = dyn Fn(&Extensions, &mut KeyWriter) -> bool + Send + Sync;

#[derive(Clone)]
pub(super) enum Audience {
    /// Those who send no credentials.
    Anonymous,
    Public,
    Scoped {
        extension: &'static str,
        write: Arc<WriteScope>,
    },
}

/// How a request stands to the audience.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Visitor {
    Admitted,
    HasCredentials,
    /// It lacks the extension of this name.
    HasNoScope(&'static str),
}

impl Audience {
    pub fn admit(&self, request: &mut Parts, key: &mut KeyWriter) -> Visitor {
        let Parts { headers, extensions, .. } = request;
        match self {
            Self::Anonymous if headers.contains_key(COOKIE) || headers.contains_key(AUTHORIZATION) => {
                return Visitor::HasCredentials;
            }
            Self::Anonymous => key.raw(b"a"),
            Self::Public => {
                // What the handler never sees, it cannot put into a page that everyone gets.
                headers.remove(COOKIE);
                headers.remove(AUTHORIZATION);
                key.raw(b"p");
            }
            Self::Scoped { extension, write } => {
                key.text(b's', extension.as_bytes());
                if !write(extensions, key) {
                    return Visitor::HasNoScope(extension);
                }
            }
        }
        Visitor::Admitted
    }

    pub fn is_scoped(&self) -> bool {
        matches!(self, Self::Scoped { .. })
    }
}
