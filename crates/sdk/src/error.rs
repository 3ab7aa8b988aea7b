pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A message for the client. `?` makes one from any error, with its causes, and `.into()` from a string.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    pub fn message(&self) -> &str {
        &self.0
    }
}

// `Error` itself is no `std::error::Error`, which is what allows this to take every type that is.
impl<'a, T: Into<Box<dyn std::error::Error + 'a>>> From<T> for Error {
    fn from(error: T) -> Self {
        let error = error.into();
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            // Many errors quote their cause themselves.
            let cause = cause.to_string();
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self(message)
    }
}
