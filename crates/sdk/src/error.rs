use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A message for the client. `?` makes one from any error, and `.into()` from a string.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    pub fn message(&self) -> &str {
        &self.0
    }
}

// `Error` itself has no `Display`, which is what allows this to take every type that does.
impl<T: fmt::Display> From<T> for Error {
    fn from(cause: T) -> Self {
        Self(format!("{cause:#}"))
    }
}
