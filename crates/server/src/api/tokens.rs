//! Tokens, as a client gives them and as it is shown them.

use logitbox_engine::{Token, Vocabulary};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::error::ApiError;
use crate::numbers::as_integer;

#[derive(Serialize, ToSchema)]
pub struct ShownToken {
    #[schema(value_type = u32)]
    pub id: Token,
    /// Lossy text: a token can be a part of a character.
    pub token: String,
    /// Its real bytes.
    #[schema(value_type = Vec<u32>)]
    pub bytes: Vec<u8>,
}

impl ShownToken {
    pub fn new(vocabulary: &Vocabulary, id: Token) -> Self {
        let bytes = vocabulary.bytes(id);
        Self { id, token: String::from_utf8_lossy(bytes).into_owned(), bytes: bytes.to_vec() }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Logprob {
    #[serde(flatten)]
    token: ShownToken,
    logprob: f32,
}

impl Logprob {
    pub fn new(vocabulary: &Vocabulary, (id, logprob): (Token, f32)) -> Self {
        Self { token: ShownToken::new(vocabulary, id), logprob }
    }
}

/// Token ids.
#[derive(Deserialize, ToSchema)]
#[schema(value_type = Vec<u32>)]
pub struct Ids(pub Vec<Value>);

impl Ids {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn tokens(&self, param: &str, vocabulary: &Vocabulary) -> Result<Vec<Token>, ApiError> {
        let token = |id: &Value| match as_integer(id) {
            Some(id) => vocabulary.token(id).map_err(|why| ApiError::invalid(param, why)),
            None => Err(not_an_id(param, &id.to_string())),
        };
        self.0.iter().map(token).collect()
    }
}

impl From<Vec<Token>> for Ids {
    fn from(tokens: Vec<Token>) -> Self {
        Self(tokens.into_iter().map(Value::from).collect())
    }
}

pub fn not_an_id(param: &str, written: &str) -> ApiError {
    ApiError::invalid(param, format!("{written:.100} is not a token id"))
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged, try_from = "Value")]
pub enum TextOrIds {
    Text(String),
    Ids(Ids),
}

impl TryFrom<Value> for TextOrIds {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self::Text(text)),
            Value::Array(ids) => Ok(Self::Ids(Ids(ids))),
            _ => Err("expected text or a list of token ids"),
        }
    }
}
